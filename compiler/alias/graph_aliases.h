#pragma once

#include "compiler/alias/analysis.h"
#include "compiler/graph/graph.h"

namespace quiltsim {

/// The aliases among a graph's tensors. Its views are links, and every other op gives storage.
class GraphAliases {
 public:
  explicit GraphAliases(const Graph& graph);

  bool overlap(TensorId left, TensorId right) const {
    return analysis_.overlap(ids_[left], ids_[right]);
  }
  bool overlaps_itself(TensorId tensor) const { return analysis_.overlaps_itself(ids_[tensor]); }
  /// Every tensor that shares an element with this one, itself included, in the order of the ops.
  std::vector<TensorId> aliases(TensorId tensor) const;
  alias::Region aliased_region(TensorId from, const alias::Region& region, TensorId to) const {
    return analysis_.aliased_region(ids_[from], region, ids_[to]);
  }
  /// Records that read `k` of a concatenation, which only shifts its tensor, shares its storage.
  void link_part(const Op& concatenation, size_t k);

 private:
  alias::Analysis analysis_;
  Table<TensorId, alias::AliasId> ids_;
  Table<alias::AliasId, TensorId> tensors_;
};

}  // namespace quiltsim
