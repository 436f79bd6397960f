#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "target/types.h"

namespace quiltsim {

/// Cuts each of several extents into chunks, so that the chunks' counts, ceil(extent / chunk),
/// multiply to at most `limit`. Every planner is such a search with a cost of its own.
struct CutProblem {
  struct Variable {
    int64_t extent = 1;
    std::vector<int64_t> chunks;  ///< Those allowed, in ascending order.
  };
  std::vector<Variable> variables;
  int64_t limit = 1;

  std::function<double(std::span<const int64_t> chunks)> cost;
  /// At most the cost of any solution that begins with `chunks`, and whose other counts multiply
  /// to at most `left`.
  std::function<double(std::span<const int64_t> chunks, int64_t left)> bound;
};

struct Cut {
  std::vector<int64_t> chunks;
  double cost = 0;
};

struct SearchLimits {
  size_t count = 1;
  double slack = 1;  ///< Runners-up cost at most this many times the best.
  double ceiling = std::numeric_limits<double>::infinity();
};

/// The cheapest solutions within the limits, cheapest first, by branch and bound.
std::vector<Cut> search(const CutProblem& problem, const SearchLimits& limits);

/// The smallest multiples of `grain` that cut `extent` into each possible count up to `limit`.
std::vector<int64_t> useful_chunks(int64_t extent, int64_t grain, int64_t limit);

}  // namespace quiltsim
