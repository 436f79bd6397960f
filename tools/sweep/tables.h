#pragma once

#include "tools/sweep/sweep.h"

namespace quiltsim {

/// Writes results.csv, pareto.csv and report.html.
void write_sweep_files(const Study& study, const std::vector<PointResult>& results,
                       const std::filesystem::path& folder);

/// The counts by status, and the fastest points of each model's Pareto front.
std::string sweep_summary(const Study& study, const std::vector<PointResult>& results);

}  // namespace quiltsim
