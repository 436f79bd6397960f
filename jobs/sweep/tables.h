#pragma once

#include <variant>

#include "jobs/sweep/stages.h"

namespace quiltsim {

/// A row for each point.
struct SweepTable {
  /// Empty where a point has no value.
  using Cell = std::variant<std::monostate, bool, int64_t, double, std::string>;

  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
};

/// The columns of results.csv, with numbers as numbers.
SweepTable sweep_table(const Study& study, const std::vector<PointResult>& results);

/// Writes results.csv, pareto.csv and report.html.
void write_sweep_files(const Study& study, const std::vector<PointResult>& results,
                       const std::filesystem::path& folder);

/// The counts by status, and the fastest points of each model's Pareto front.
std::string sweep_summary(const Study& study, const std::vector<PointResult>& results);

}  // namespace quiltsim
