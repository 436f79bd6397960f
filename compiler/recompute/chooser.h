#pragma once

#include "target/types.h"

namespace quiltsim {

/// A training step, as the chooser sees it. Bytes are those on one tile.
struct RecomputeProblem {
  using Value = Id<struct RecomputeValueTag>;
  struct Step {
    Cycles cycles = 0;
    Bytes temporary = 0;
    std::vector<Value> inputs, outputs;
    bool repeatable = false;  ///< It may run again.
    bool late = false;        ///< It follows the forward pass, so it reads the repeated values.
  };
  std::vector<Step> steps;    ///< In their order. Each value is made by one step, before its uses.
  Table<Value, Bytes> bytes;  ///< A value is live from its step to its last reader.
  Bytes repeat_bytes = 0;     ///< The code for a run of a repeat. Only `leanest_repeats` counts it.
};

/// For each step: 0 if its results are kept, kOnce or kAsNeeded. A repeat runs just before the
/// first late step that needs its results, directly or through other repeats. One that nothing
/// needs does not run.
using Repeats = std::vector<std::uint8_t>;
/// The repeat's results are held until their last reader.
inline constexpr std::uint8_t kOnce = 1;
/// They are dropped, and made yet again, if more than `kLongestWait` late steps part two readers.
inline constexpr std::uint8_t kAsNeeded = 2;
inline constexpr int32_t kLongestWait = 8;

struct RecomputeOutcome {
  Bytes peak = 0;
  Cycles added = 0;
  int64_t runs = 0;  ///< Of repeats.
};

RecomputeOutcome outcome_of(const RecomputeProblem& problem, const Repeats& repeats);

/// The repeats with the fewest cycles that the search finds within `budget`, or else those that
/// come nearest to it. It turns to kAsNeeded only if kOnce misses the budget, and the chains of
/// steps are not very long. The search is seeded, and its work is bounded.
Repeats choose_repeats(const RecomputeProblem& problem, Bytes budget);

/// The repeats, up to `level`, with the lowest peak that the search finds.
Repeats leanest_repeats(const RecomputeProblem& problem, std::uint8_t level);

}  // namespace quiltsim
