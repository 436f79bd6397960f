#include "tools/sweep/runners.h"

#include <fmt/format.h>

#include <atomic>
#include <future>
#include <set>

#include "target/atomic_file.h"
#include "target/error.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Paths arrive as arguments, so none is ever read as shell code.
constexpr std::string_view kTaskScript = R"(#!/bin/sh
exec "$1" sweep "$2" --output "$3" --part "$SLURM_ARRAY_TASK_ID/$4" \
  --jobs "${SLURM_CPUS_PER_TASK:-1}"
)";

std::vector<std::string> sbatch_command(const std::vector<PointRun>& runs, const SlurmJob& job,
                                        const fs::path& logs) {
  std::set<int64_t> parts;
  for (const PointRun& run : runs) parts.insert(Part::holding(run, job.tasks).number);
  std::vector<std::string> words = {"sbatch", "--job-name=quiltsim"};
  words.insert(words.end(), job.options.begin(), job.options.end());
  words.insert(words.end(), {"--wait", fmt::format("--array={}", fmt::join(parts, ",")),
                             "--chdir=" + logs.string(), "--output=%A_%a.log", logs / "task.sh",
                             fs::canonical(kOwnProgram), fs::absolute(job.study_file),
                             fs::absolute(job.folder), std::to_string(job.tasks)});
  return words;
}

}  // namespace

void run_here(Sweep& sweep, const std::vector<PointRun>& runs, int64_t jobs,
              const RunProgress& progress) {
  const int64_t processes = std::min(jobs, std::ssize(runs));
  std::atomic<size_t> next = 0;
  std::atomic<size_t> done = 0;
  const auto work = [&] {
    try {
      for (size_t k = next++; k < runs.size(); k = next++) {
        sweep.perform(runs[k], jobs / processes);
        progress(++done);
      }
    } catch (...) {
      next = runs.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  while (std::ssize(workers) < processes) workers.push_back(std::async(std::launch::async, work));
  for (std::future<void>& worker : workers) worker.get();
}

void run_on_slurm(const Sweep& sweep, const std::vector<PointRun>& runs, const SlurmJob& job,
                  const RunProgress& progress) {
  const fs::path logs = fs::absolute(job.folder) / "slurm";
  fs::create_directories(logs);
  write_file(logs / "task.sh", kTaskScript);
  auto submission = std::async(std::launch::async, run_process, sbatch_command(runs, job, logs));
  std::vector<PointRun> missing = runs;
  for (bool ended = false; !ended;) {
    ended = submission.wait_for(2s) == std::future_status::ready;
    const std::set<std::string> saved = sweep.store().keys();
    std::erase_if(missing, [&](const PointRun& run) {
      return saved.contains(run.key()) && sweep.store().find(run.key());
    });
    progress(runs.size() - missing.size());
  }
  const Exit exit = submission.get();
  // Once it has submitted the job, sbatch prints its number, and ends with the tasks' status.
  if (exit.status != 0 && exit.output.empty() && missing.size() == runs.size()) {
    require(exit.status != kCouldNotStart, "cannot run sbatch; is Slurm installed here?");
    refuse("Slurm did not take the job:\n{}", exit.errors);
  }
  for (const PointRun& run : missing) {
    sweep.store().save(
        run.key(),
        {Status::Error, fmt::format("Slurm's task {} left no result; see {}",
                                    Part::holding(run, job.tasks).number, logs.string())});
  }
}

}  // namespace quiltsim
