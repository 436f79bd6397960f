#pragma once

#include "compiler/plan/beam.h"
#include "compiler/plan/schedule.h"

namespace quiltsim {

/// Gives the graph an op for each of the chosen steps, and each tensor its layout.
Schedule make_ops(Graph graph, std::span<const Decision> decisions, Planner& planner);

/// For a tensor that no op has an opinion on.
const Placement* default_placement(const Graph& graph, TensorId tensor, Planner& planner);

}  // namespace quiltsim
