#pragma once

#include "jobs/calibrate/certainty.h"
#include "jobs/progress.h"

namespace quiltsim {

/// One timing, and what the model gives for it.
struct FittedRow {
  std::string name;
  double measured = 0;
  double before = 0;
  double after = 0;
  bool in_seconds = false;
};

struct MachineFit {
  Machine machine;
  Unknowns keys;
  Certainty certainty;
  std::vector<FittedRow> rows;
};

/// Fits `keys`, or the overheads and off-chip figures if there are none, by Gauss-Newton steps. Of
/// the machines that fit equally well, it takes the nearest to `start`.
MachineFit fit_machine(const Machine& start, std::vector<std::string> keys,
                       const std::vector<Observation>& observations, const Progress& progress = {});

/// Such as "3.1%" or "not determined, so kept".
std::string verdict_on(const MachineFit& fit, size_t key);

std::string describe(const MachineFit& fit);

}  // namespace quiltsim
