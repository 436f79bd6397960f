#pragma once

#include "jobs/sweep/runners.h"

namespace quiltsim {

struct SlurmJob {
  std::filesystem::path command;
  std::filesystem::path study_file;
  std::filesystem::path folder;
  int64_t tasks = 0;
  std::vector<std::string> options;  ///< For sbatch.
};

/// Submits a job array whose tasks each take one part, and waits for it. A run that no task
/// finished is saved as an error.
void run_on_slurm(const Stages& stages, const std::vector<PointRun>& runs, const SlurmJob& job,
                  const RunProgress& progress);

}  // namespace quiltsim
