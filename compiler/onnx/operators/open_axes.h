#pragma once

#include "compiler/onnx/operators/common.h"

// Making open axes (lengths.h), and the operators' ways of working along them.

namespace quiltsim {

/// Where a list of flags holds, as int32 positions with room for `bound`. The padding is 0.
struct Selection {
  TensorId places, count;
};
Selection select_flagged(Builder& builder, TensorId flags, int64_t bound);

/// The row-major positions of input k's elements that are not zero, as an open list.
TensorId nonzero_places(Node& node, size_t k);

/// Inputs 0 and 1 of a lookup, made safe: padding in the indices names element 0, and an index
/// into an open axis counts within the part in use. The indices address `axis`, or with `tuple`,
/// that many axes from there on.
std::pair<TensorId, TensorId> lookup_operands(Node& node, int axis, int64_t tuple = 0);

/// The first `most` positions of the open axis, or fewer.
TensorId open_prefix(Node& node, TensorId x, int64_t most);

/// TopK along the open axis of input 0. It gives no more elements than are in use.
ValueList top_k_open(Node& node, int axis, const Extents& count, bool largest);

/// As scatter_along, but `axis` may be open in the data, the updates or both.
TensorId scatter_open(Node& node, TensorId data, TensorId indices, TensorId updates, int axis,
                      std::optional<Fn> reduction);

/// Chooses at run time between two tensors of one shape, or between an open and an empty one.
TensorId either_open(Node& node, TensorId condition, TensorId if_true, TensorId if_false);

/// Joins the parts in use along `axis`, which is open in some.
TensorId concat_open(Node& node, const std::vector<TensorId>& parts, int axis);

}  // namespace quiltsim
