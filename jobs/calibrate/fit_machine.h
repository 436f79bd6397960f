#pragma once

#include "jobs/progress.h"
#include "jobs/validate/benchmarks.h"

namespace quiltsim {

/// What a user timed, and how long it took each time.
struct Observation {
  std::function<Probe(const Machine&)> build;
  std::vector<double> cycles;
  std::vector<double> seconds;
};

struct FittedKey {
  std::string key;
  double before = 0;
  double after = 0;
  std::optional<double> error;  ///< Relative standard error. Absent if the data cannot tell.
};

struct MachineFit {
  Machine machine;  ///< Keys that are not determined keep their values.
  std::vector<FittedKey> keys;
  double error_before = 0;  ///< Root mean square, relative.
  double error_after = 0;
};

/// Fits `keys`, or the overheads and off-chip figures if there are none, by Gauss-Newton steps.
/// Throws InputError for a key that shapes programs, such as `tiles`, instead of timing them.
MachineFit fit_machine(const Machine& start, std::vector<std::string> keys,
                       const std::vector<Observation>& observations, const Progress& progress = {});

std::string describe(const MachineFit& fit);

}  // namespace quiltsim
