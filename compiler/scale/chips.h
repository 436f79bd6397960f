#pragma once

#include "compiler/graph/graph.h"
#include "compiler/scale/options.h"

namespace quiltsim {

/// The graphs of one replica's chips. A tensor has the same id in all that hold it.
struct ChipGraphs {
  std::vector<Graph> stages;
  Table<LinkId, Link> links;
};

/// Deals out the ops of a graph that is arranged in sections and prepared. Adds the transfers
/// between stages, the rounds of each all-reduce, and the clearing of the accumulators.
ChipGraphs split_into_chips(Graph graph, const std::vector<TensorId>& accumulators,
                            const ScaleOptions& scale);

}  // namespace quiltsim
