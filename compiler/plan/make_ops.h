#pragma once

#include "compiler/plan/beam.h"
#include "compiler/plan/schedule.h"

namespace quiltsim {

/// Gives the graph an op for each of the chosen steps, and each tensor its layout. Then plans
/// the Deferred ops.
Schedule make_ops(Graph graph, std::span<const Decision> decisions, Planner& planner,
                  const ChoiceOptions& options);

/// For a tensor that no op has an opinion on.
const Placement* default_placement(const Graph& graph, TensorId tensor, Planner& planner);

/// The layout of a stack of this shape, whose slabs each lie as `slab` does.
const Placement* stack_of(const Placement& slab, const Shape& shape, Planner& planner);

}  // namespace quiltsim
