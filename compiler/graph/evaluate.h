#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// The outputs of one op that is a pure function of its inputs, one element at a time. This folds
/// small constants, such as shape arithmetic; no simulated value comes from it.
std::vector<Tensor> evaluate(const Graph& graph, const Op& op, const std::vector<Tensor>& inputs);

/// How many points `evaluate` would visit.
double evaluation_points(const Graph& graph, const Op& op);

}  // namespace quiltsim
