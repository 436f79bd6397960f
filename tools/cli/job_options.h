#pragma once

#include "tools/cli/options.h"
#include "tools/job.h"
#include "tools/results/writers.h"

namespace quiltsim {

/// What to do with a run's results.
struct Reporting {
  ResultPaths paths;
  std::filesystem::path expect;
  std::optional<double> tolerance;
  std::string baseline;  ///< What the report compares the run with.
};

// Groups of options that commands share. Each writes into its argument, which must outlive it.
OptionGroup machine_options(Job& job);
OptionGroup input_options(Job& job);
OptionGroup compiler_options(Job& job);
OptionGroup scaling_options(Job& job);
OptionGroup simulator_options(Job& job);
OptionGroup result_options(Job& job, Reporting& reporting);

/// Refuses result options that lack the option that they modify.
void check_result_options(const Job& job, const Reporting& reporting);

/// Refuses to write a program over the file that it comes from.
void require_other_file(const Job& job, const std::filesystem::path& program);

}  // namespace quiltsim
