#pragma once

#include "compiler/graph/graph.h"
#include "compiler/scale/options.h"

namespace quiltsim {

/// Gives each op its section and its final stage, and sorts the ops into the order in which one
/// micro-batch meets them. The update then reads each gradient's mean over micro-batches and
/// replicas. Returns the variables that add up those means, which must be cleared after each step.
std::vector<TensorId> arrange_sections(Graph& graph, const ScaleOptions& scale);

}  // namespace quiltsim
