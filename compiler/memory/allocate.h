#pragma once

#include <span>

#include "target/program.h"

namespace quiltsim {

/// Memory that is needed at one address on a range of tiles, for a range of steps.
struct Block {
  int64_t first_tile = 0;
  int64_t end_tile = 0;
  Bytes bytes = 0;
  int32_t first_step = 0;
  int32_t last_step = 0;
  std::vector<size_t> apart;  ///< Blocks that it may not share a bank with. Each lists the other.
};

/// Addresses from 0 up, such that blocks that share a tile and a step do not overlap.
std::vector<Address> allocate(std::span<const Block> blocks, Bytes bank_bytes = 1);

/// The same, by giving each block in this order the lowest address that is free. Empty if that
/// takes looking at more than `most_ranges` occupied ranges in all.
std::vector<Address> first_fit(std::span<const Block> blocks, const std::vector<size_t>& order,
                               Bytes bank_bytes, int64_t most_ranges = INT64_MAX);

/// For each tile, the end of its highest block.
std::vector<Bytes> heights(std::span<const Block> blocks, std::span<const Address> addresses,
                           int64_t tiles);

/// For each tile, the most bytes that are live at once.
std::vector<Bytes> live_peaks(std::span<const Block> blocks, int64_t tiles);

/// The bytes live on one tile at each step.
std::vector<Bytes> live_over_time(std::span<const Block> blocks, int64_t tile, int32_t steps);

/// Stacks permanent blocks, each on the range of tiles where it raises the fullest one least.
class Skyline {
 public:
  /// `other` is what each tile needs beside these blocks.
  explicit Skyline(std::vector<Bytes> other) : other_(std::move(other)), heights_(other_.size()) {}

  /// The best even first tile for a block of this width.
  int64_t best_place(int64_t width) const;
  /// Returns the height that the block starts at.
  Bytes add(int64_t first_tile, int64_t end_tile, Bytes bytes);
  const std::vector<Bytes>& heights() const { return heights_; }

 private:
  std::vector<Bytes> other_;
  std::vector<Bytes> heights_;
};

}  // namespace quiltsim
