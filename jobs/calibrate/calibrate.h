#pragma once

#include "jobs/job.h"

namespace quiltsim {

struct Calibration {
  std::optional<Machine> machine;  ///< The fitted one, if there were timings.
  std::string file;                ///< The text of the cost file, or of the machine file.
  std::string summary;
  std::string page;
};

/// Fits the planner's costs to the simulator, or a machine to measured timings. Writes the files
/// that the job asks for.
Calibration calibrate(const Job& job);

}  // namespace quiltsim
