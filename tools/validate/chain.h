#pragma once

#include "tools/job.h"

namespace quiltsim {

// Each runs a job for timing only, and reports on its on-chip cycles.

/// The planner's estimates against the simulation, and the ops that miss by the most cycles.
std::string compare_estimates(const Job& job);

/// Pins each runner-up of the `steps` costliest steps in turn, and simulates the whole model again.
std::string measure_regret(Job job, int64_t steps);

/// The fast model against the cycle-stepped one, without and with bank conflicts.
std::string compare_fidelities(Job job);

}  // namespace quiltsim
