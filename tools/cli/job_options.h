#pragma once

#include <iosfwd>

#include "tools/cli/options.h"
#include "tools/job_files.h"
#include "tools/results/writers.h"

namespace quiltsim {

/// What to do with a run's results.
struct Reporting {
  ResultPaths paths;
  std::filesystem::path expect;
  std::optional<double> tolerance;
  std::string baseline;  ///< What the report compares the run with.
  std::filesystem::path baseline_file;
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

/// A guard that knows the files of the job and of its results.
FileGuard guard_of(const Job& job, const Reporting& reporting);

/// Standard output, unless a file goes there.
std::ostream& summary_stream(const FileGuard& guard);

}  // namespace quiltsim
