#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// What may lie on the edges into and out of one Compute op. The chooser prices each possibility
/// between the layouts at its ends, and makes ops only of those that it takes.
///
/// For y = relu(x w) in fp16: x may be relaid so that its lanes run along the sum. If tiles share
/// the sum, they leave fp32 partial results. Many of those may first be combined into a few; and
/// the Relu combines the rest as it reads them, so nothing more lies on that edge.
struct Edges {
  /// For each input: the dimension that its lanes are best along, or -1.
  std::vector<int> preferred_lanes;
  bool may_share = false;        ///< The op may leave partial results.
  bool two_levels = false;       ///< They may be combined into fewer first.
  bool reader_combines = false;  ///< Otherwise they are combined on the edge.
  /// A product sums in this type. It rounds whole sums itself, or leaves that to the edge.
  std::optional<DType> wide_sums;
};

/// For each op. An op that only rounds a product's sums leaves the graph, and becomes its edge.
/// Without `fuse`, no reader combines a product's sums.
std::vector<Edges> find_edges(Graph& graph, int64_t tiles, bool fuse = true);

}  // namespace quiltsim
