#include "jobs/sweep/slurm.h"

#include <fmt/format.h>

#include <set>
#include <thread>

#include "jobs/sweep/process.h"
#include "target/atomic_file.h"
#include "target/error.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Paths arrive as arguments, so none is ever read as shell code.
constexpr std::string_view kTaskScript = R"(#!/bin/sh
exec "$1" sweep "$2" --output "$3" --part "$SLURM_ARRAY_TASK_ID/$4" \
  --one-stage --jobs "${SLURM_CPUS_PER_TASK:-1}"
)";

std::vector<std::string> sbatch_command(const std::vector<PointRun>& runs, const SlurmJob& job,
                                        const fs::path& logs) {
  std::set<int64_t> parts;
  for (const PointRun& run : runs) parts.insert(Part::holding(run.place, job.tasks).number);
  std::vector<std::string> words = {"sbatch", "--job-name=quiltsim"};
  words.insert(words.end(), job.options.begin(), job.options.end());
  words.insert(words.end(), {"--wait", fmt::format("--array={}", fmt::join(parts, ",")),
                             "--chdir=" + logs.string(), "--output=%A_%a.log", logs / "task.sh",
                             fs::absolute(job.command), fs::absolute(job.study_file),
                             fs::absolute(job.folder), std::to_string(job.tasks)});
  return words;
}

}  // namespace

void run_on_slurm(const Stages& stages, const std::vector<PointRun>& runs, const SlurmJob& job,
                  const RunProgress& progress) {
  const fs::path logs = fs::absolute(job.folder) / "slurm";
  fs::create_directories(logs);
  write_file(logs / "task.sh", kTaskScript);
  Child submission(sbatch_command(runs, job, logs));
  std::vector<PointRun> missing = runs;
  for (bool ended = false; !ended;) {
    // Listing the folder is dear on a network file system, so that is done less often.
    for (int polls = 0; polls < 20 && !ended; ++polls) {
      std::this_thread::sleep_for(100ms);
      ended = submission.has_ended();
      progress(runs.size() - missing.size());
    }
    const std::set<std::string> saved = stages.store().keys();
    std::erase_if(missing, [&](const PointRun& run) {
      return saved.contains(run.key()) && stages.store().find(run.key());
    });
  }
  const Exit exit = submission.wait();
  // Once it has submitted the job, sbatch prints its number, and ends with the tasks' status.
  if (exit.status != 0 && exit.output.empty() && missing.size() == runs.size()) {
    require(exit.status != kCouldNotStart, "cannot run sbatch; is Slurm installed here?");
    refuse("Slurm did not take the job:\n{}", exit.errors);
  }
  for (const PointRun& run : missing) {
    stages.store().save(
        run.key(),
        {Status::Error, fmt::format("Slurm's task {} left no result; see {}",
                                    Part::holding(run.place, job.tasks).number, logs.string())});
  }
}

}  // namespace quiltsim
