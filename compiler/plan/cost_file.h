#pragma once

#include <filesystem>
#include <map>

#include "compiler/plan/costs.h"

namespace quiltsim {

/// Calibrated coefficients, and the machine that they were fitted to.
struct CostFile {
  std::string path;
  CostModel costs;
  std::map<std::string, std::string> machine;  ///< The keys that affect a plan's cycles.
};

CostFile read_costs(const std::filesystem::path& path);
std::string costs_to_yaml(const CostModel& costs, const Machine& machine);

/// Throws InputError, naming a key that differs, if the file was made for another machine.
void require_made_for(const CostFile& file, const Machine& machine);

}  // namespace quiltsim
