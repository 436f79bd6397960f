#pragma once

#include "compiler/plan/costs.h"
#include "jobs/progress.h"

namespace quiltsim {

/// One op of a simulated program.
struct CostSample {
  Features features;
  double cycles = 0;
};

/// The ops of a few programs are fitted, and those of the others held out.
struct CostSamples {
  std::vector<CostSample> fitted;
  std::vector<CostSample> held_out;
};

/// Compiles and simulates `programs` sample graphs. Throws DoesNotFit if too few fit the machine.
CostSamples sample_costs(const Machine& machine, int64_t programs, const Progress& progress = {});

struct CostFit {
  CostModel costs;
  std::vector<Feature> undetermined;  ///< These keep their defaults.
};

/// Non-negative least squares on relative error.
CostFit fit_costs(const std::vector<CostSample>& samples);

/// Each coefficient, and the errors on the held-out samples before and after.
std::string describe(const CostFit& fit, const CostSamples& samples);

}  // namespace quiltsim
