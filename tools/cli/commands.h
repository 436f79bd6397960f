#pragma once

#include "tools/cli/job_options.h"

namespace quiltsim {

enum class ExitStatus : std::uint8_t {
  Done = 0,
  OutputsDiffer = 1,
  BadInput = 2,
  DoesNotFit = 3,
  Bug = 70,
};

using Arguments = std::vector<std::string>;

/// Runs the command that the first argument names, and reports any failure on standard error.
ExitStatus run_command_line(const Arguments& arguments);

ExitStatus run_command(const Arguments& arguments);
ExitStatus train_command(const Arguments& arguments);
ExitStatus calibrate_command(const Arguments& arguments);
ExitStatus validate_command(const Arguments& arguments);
ExitStatus compile_command(const Arguments& arguments);
ExitStatus inspect_command(const Arguments& arguments);
ExitStatus sweep_command(const Arguments& arguments);

struct TrainingSettings;

// What `run` and `train` accept. A study can set all of it but `results`.
Usage run_usage(Job& job, const OptionGroup& results);
Usage train_usage(Job& job, TrainingSettings& settings, const OptionGroup& results);

/// Simulates a prepared job. If the program does not fit, its memory figures are still written.
void simulate_or_report_memory(const Job& job, const StreamTensors& inputs, Results& results,
                               const Reporting& reporting);

/// Writes the files that were asked for, prints the summary, and compares with --expect.
ExitStatus report(const Results& results, const Reporting& reporting, std::ostream& out);

}  // namespace quiltsim
