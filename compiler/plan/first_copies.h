#pragma once

#include "compiler/plan/planner.h"

// The first copy of a remote tensor to be planned decides how that tensor lies.

namespace quiltsim {

/// The positions of the ops: first those of the leading loop and those that compute its operands,
/// then the others. Without such a loop, the list's own order.
std::vector<size_t> planning_order(const Graph& graph, LoopId leading_loop);

/// For each tensor that is loaded from remote memory, the one that first went there or came from
/// it. Empty if the machine loses little by short runs, unless there is a leading loop.
std::map<TensorId, TensorId> first_copies_of(const Graph& graph, const Machine& machine,
                                             LoopId leading_loop);

/// The layout of `first` for a copy of its shape, or else one with its lanes. Null if none suits.
const Placement* placement_like(const Placement* first, const Shape& shape, Planner& planner);

/// With a leading loop: the tensors that are loaded from or stored to a remote tensor of which the
/// program stores windows. Those may be single rows, so all take `in_whole_rows`.
std::set<TensorId> row_copies_of(const Graph& graph, LoopId leading_loop);

/// Spreads the tensor over the chip, with its last dimension as the lanes, and uncut.
const Placement* in_whole_rows(const TensorType& tensor, Planner& planner);

}  // namespace quiltsim
