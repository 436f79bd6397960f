#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// As `evaluate` for an element-wise op with one result, but many times quicker: it runs the tiles'
/// own vector code, with the host's memory as one tile.
Tensor evaluate_as_vertex(const Graph& graph, const Op& op, const std::vector<Tensor>& inputs);

}  // namespace quiltsim
