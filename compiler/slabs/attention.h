#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Whether an op is a softmax over the rows of matrices that are too large to hold whole.
bool has_large_scores(const Graph& graph, const Op& op, Bytes chip_bytes);

/// Where only a product reads such a softmax, runs both block by block, with the ops that make the
/// scores. Each row keeps its largest score and its sum so far, so
/// no scores outlive their block. Blocks that a constant mask hides are skipped.
/// Returns whether it changed the graph.
bool tile_attention(Graph& graph, Bytes chip_bytes);

}  // namespace quiltsim
