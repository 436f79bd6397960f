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
    bool repeatable = false;  ///< It may run a second time.
    bool late = false;        ///< It follows the forward pass, so it reads the repeated values.
  };
  std::vector<Step> steps;    ///< In their order. Each value is made by one step, before its uses.
  Table<Value, Bytes> bytes;  ///< A value is live from its step to its last reader.
};

/// For each step, whether it is repeated. A repeat runs just before the first late step that needs
/// its results, directly or through other repeats. One that nothing needs does not run.
using Repeats = std::vector<bool>;

struct RecomputeOutcome {
  Bytes peak = 0;
  Cycles added = 0;
};

RecomputeOutcome outcome_of(const RecomputeProblem& problem, const Repeats& repeats);

/// The repeats with the fewest cycles that the search finds within `budget`, or else those that
/// come nearest to it. The search is seeded, and its work is bounded.
Repeats choose_repeats(const RecomputeProblem& problem, Bytes budget);

/// The repeats with the lowest peak that the search finds.
Repeats leanest_repeats(const RecomputeProblem& problem);

}  // namespace quiltsim
