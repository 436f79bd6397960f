#pragma once

#include "compiler/memory/allocate.h"

namespace quiltsim {

/// The addresses that placed blocks hold, by step and tile.
///
/// It is a segment tree over the steps, whose nodes hold address ranges merged with their
/// neighbours. So the thousands of blocks that a forward pass stacks up come back as a few ranges.
class Occupancy {
 public:
  using Range = std::pair<Address, Address>;  ///< Without its end.

  /// Only these blocks may be added or asked about.
  explicit Occupancy(std::span<const Block> blocks);

  void add(const Block& block, Address address);
  /// Appends ranges that cover all that is held on the block's tiles during its steps.
  void find(const Block& block, std::vector<Range>& ranges) const;

 private:
  /// The ranges of blocks that meet the same other blocks' tiles.
  struct Held {
    Interval tiles;
    std::vector<Range> ranges;  ///< Ascending, and apart.
  };
  struct Node {
    std::vector<Held> throughout, sometime;
  };

  /// As the first and the last of `first_tiles_` that it has.
  Interval tiles_of(const Block& block) const;
  /// Calls `visit(node, whole)` for the nodes that the block's steps fill, and those above them.
  template <typename Visit>
  static void descend(const Block& block, size_t node, Interval steps, const Visit& visit);

  std::vector<int64_t> first_tiles_;
  Interval steps_;
  std::vector<Node> nodes_;
};

}  // namespace quiltsim
