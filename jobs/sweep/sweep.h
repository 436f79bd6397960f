#pragma once

#include "jobs/job.h"
#include "jobs/sweep/tables.h"

namespace quiltsim {

struct SweepResult {
  SweepTables tables;  ///< Empty if the job ran only a part.
  std::string summary;
};

/// Runs the points of a study that the job's folder does not hold yet, and writes the tables there.
SweepResult sweep(const Job& job);

}  // namespace quiltsim
