#pragma once

#include "jobs/calibrate/unknowns.h"

namespace quiltsim {

/// Without timings, a key is taken to be within about this many times its value.
inline constexpr double kPriorSpread = 2;

/// A row that a user could add to the timings.
struct Advice {
  std::string benchmark;
  int64_t size = 1;
  std::vector<std::string> keys;  ///< Those that it determines, along with the rows before it.
};

/// What timings tell of the keys that were fitted to them.
struct Certainty {
  /// Each key's relative standard error. Absent if the timings do not determine it alone.
  std::vector<std::optional<double>> errors;
  /// Sums of the other keys that they do determine, such as "a + 0.4 x b = 480".
  std::vector<std::string> combinations;
  std::vector<Advice> advice;
};

/// `slopes` are those of all timings, which have this relative `noise`.
Certainty certainty_of(const Machine& start, const Unknowns& unknowns,
                       const std::vector<Equation>& slopes, double noise);

}  // namespace quiltsim
