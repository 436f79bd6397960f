#pragma once

#include <functional>

#include "tools/sweep/sweep.h"

namespace quiltsim {

/// Told how many of the runs have finished.
using RunProgress = std::function<void(size_t)>;

/// Performs the runs on this computer, `jobs` at a time.
void run_here(Sweep& sweep, const std::vector<PointRun>& runs, int64_t jobs,
              const RunProgress& progress);

/// One of `count` equal shares of a stage, from 1.
struct Part {
  int64_t number = 1;
  int64_t count = 1;

  static Part holding(const PointRun& run, int64_t count) {
    return {static_cast<int64_t>(run.place) % count + 1, count};
  }
};

struct SlurmJob {
  std::filesystem::path study_file;
  std::filesystem::path folder;
  int64_t tasks = 0;
  std::vector<std::string> options;  ///< For sbatch.
};

/// Submits a job array whose tasks each take one part, and waits for it. A run that no task
/// finished is saved as an error.
void run_on_slurm(const Sweep& sweep, const std::vector<PointRun>& runs, const SlurmJob& job,
                  const RunProgress& progress);

}  // namespace quiltsim
