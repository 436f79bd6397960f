#pragma once

#include "jobs/calibrate/fit_costs.h"
#include "jobs/calibrate/fit_machine.h"
#include "jobs/job.h"

namespace quiltsim {

struct Calibration {
  std::variant<CostFit, MachineFit> fit;
  std::string file;  ///< The text of the cost file, or of the machine file.
  std::string summary;
};

/// Fits the planner's costs to the simulator, or a machine to measured timings. Writes the file if
/// the job asks for it.
Calibration calibrate(const Job& job);

}  // namespace quiltsim
