#pragma once

#include "compiler/decoders/region_builder.h"

namespace quiltsim {

/// A run of passes through a model: the prompt's chunks, or the decode steps.
///
/// A trip count can only be affine in counters, so the passes are numbered in digits, with a loop
/// for each. A digit then says how many blocks of its own size the cache holds. With 200 decode
/// steps, the outer loop counts blocks of 64 positions, and the inner one goes through a block.
struct Passes {
  struct Digit {
    Index counter;
    int64_t count = 1;
    int64_t positions = 1;  ///< That one trip covers.
    Index start;            ///< The position at which the loop begins.
  };

  int64_t first = 0;      ///< The position of the first pass.
  int64_t length = 1;     ///< Tokens in each pass.
  int64_t count = 1;      ///< Of the passes.
  int64_t most_keys = 1;  ///< In one block of attention.

  std::vector<Digit> digits;   ///< From the outermost, without the one within the open block.
  int64_t open_positions = 1;  ///< The size of the block that the pass writes to.
  Index open_start;
  Index number;       ///< Of the pass at hand.
  TensorId position;  ///< [1]: its first token's.
  LoopId outermost;

  Index start() const { return number * length + first; }
  int64_t end() const { return first + length * count; }
};

/// Opens the loops of passes whose first four members are set, and fills in the rest.
void open_passes(RegionBuilder& builder, Passes& passes);
/// Moves the position on. It must follow all that reads the position.
void advance_position(RegionBuilder& builder, const Passes& passes);
void close_passes(RegionBuilder& builder, const Passes& passes);

}  // namespace quiltsim
