#pragma once

#include <memory_resource>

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
    std::pmr::vector<Range> ranges;  ///< Ascending, and apart.
  };
  using Ranges = std::pmr::vector<Held>;
  struct Node {
    Ranges throughout, partly;
  };

  /// As the first and the last of `first_tiles_` that it has.
  Interval tiles_of(const Block& block) const;
  /// The fewest nodes whose steps together are the block's. Node k has the children 2k and 2k + 1.
  template <typename Visit>
  void for_each_filled(const Block& block, const Visit& visit) const;
  /// The nodes above those, if they are in use.
  template <typename Visit>
  void for_each_above(const Block& block, const Visit& visit) const;

  std::vector<int64_t> first_tiles_;
  size_t leaves_ = 1;
  /// Each node's place in `nodes_`, or -1 if no block fills it, so that none asks what it holds.
  std::vector<int32_t> slots_;
  std::pmr::monotonic_buffer_resource arena_;
  std::vector<Node> nodes_;
};

}  // namespace quiltsim
