#pragma once

#include "jobs/job.h"
#include "jobs/results/expect.h"

namespace quiltsim {

struct RunResult {
  Results results;
  std::optional<Comparison> comparison;  ///< With the expected results, if the job names any.
  NamedTensors weights;  ///< After training with values: the weights and running statistics.
};

/// The summary, and how the results compare.
std::string describe(const RunResult& result);

/// Compiles or loads the program, simulates it, and writes the files that the job asks for. If the
/// program does not fit, its memory figures are written before DoesNotFit is thrown.
RunResult run(const Job& job);
/// `result` keeps the memory figures of a program that does not fit.
void run(const Job& job, RunResult& result);

// The parts of `run` that `train` shares.
/// Refuses result settings that lack the one that they modify, and files that cannot be written.
void check_reporting(const Job& job);
void simulate_or_report_memory(const Job& job, const StreamTensors& inputs, Results& results);
/// Compares with the expected results, and writes the files.
void report(const Job& job, RunResult& result);

}  // namespace quiltsim
