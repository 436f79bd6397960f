#pragma once

#include "jobs/job.h"

namespace quiltsim {

/// One figure for each op against another, which is taken as the truth.
struct Agreement {
  struct Miss {
    std::string name;
    Pass pass = Pass::Forward;
    Cycles cycles = 0;
    Cycles reference = 0;
  };

  std::string key;  ///< In the JSON.
  std::string title;
  Cycles cycles = 0;
  Cycles reference = 0;
  Cycles distance = 0;      ///< The sum of the ops' absolute errors.
  std::vector<Miss> worst;  ///< The ops that miss by the most cycles.

  // Shares of `reference`.
  double error() const;
  double error_by_op() const;
};

/// What the planner lost by not choosing its runners-up.
struct Regret {
  Cycles cycles = 0;
  int64_t steps = 0;
  Cycles step_cycles = 0;  ///< Of those steps, as planned.
  int64_t tried = 0;
  std::vector<std::string> not_run;                  ///< The reason for each.
  std::vector<std::pair<PinnedStep, Cycles>> gains;  ///< Of each step that a runner-up beats.

  // Shares of the cycles that would remain.
  double of_best_change() const;
  double of_all_changes() const;
};

// Each runs a job for timing only, and reports on its on-chip cycles.

/// The planner's estimates against the simulation: in all, and then without compute. Both price the
/// same description of a kernel's work, so only the rest is a real test.
std::vector<Agreement> compare_estimates(const Job& job);

/// Pins each runner-up of the costliest steps in turn, and simulates the whole model again.
Regret measure_regret(Job job);

/// The fast model against the cycle-stepped one, without and with bank conflicts.
std::vector<Agreement> compare_fidelities(Job job);

std::string describe(const std::vector<Agreement>& agreements);
std::string describe(const Regret& regret);

}  // namespace quiltsim
