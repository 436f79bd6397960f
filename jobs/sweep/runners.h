#pragma once

#include <functional>

#include "jobs/sweep/stages.h"

namespace quiltsim {

/// Told how many of the runs have finished. It may throw to stop the sweep.
using RunProgress = std::function<void(size_t)>;

// Both perform the runs on this computer, `jobs` at a time.

void run_in_threads(Stages& stages, const std::vector<PointRun>& runs, int64_t jobs,
                    const RunProgress& progress);

/// Each run has a copy of this process: see SweepSettings::forks.
void run_in_processes(Stages& stages, const std::vector<PointRun>& runs, int64_t jobs,
                      const RunProgress& progress);

}  // namespace quiltsim
