#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Splits each product or lookup whose constant weight is too large for a phase into several, each
/// of which makes some of the results from a piece of the weight.
void split_large_weights(Graph& graph, int64_t phases, Bytes chip_bytes);

}  // namespace quiltsim
