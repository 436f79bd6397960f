#include "jobs/sweep/sweep.h"

#include <fmt/format.h>
#include <tbb/info.h>

#include "jobs/job_files.h"
#include "jobs/sweep/files.h"
#include "jobs/sweep/runners.h"
#include "jobs/sweep/slurm.h"
#include "jobs/sweep/summary.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

constexpr int64_t kDefaultSlurmTasks = 64;

void note_settings(FileGuard& guard, const StudySettings& settings) {
  for (const StudySetting& setting : settings) {
    note_tensors(guard, setting.file, "a file of the study");
    if (setting.is_machine()) note_machine(guard, setting.values[0]);
  }
}

void check_files(const Study& study, const Job& job) {
  FileGuard guard;
  guard.reads(job.sweep.study, "the study");
  for (const StudyModel& model : study.models) {
    note_model(guard, model.path);
    note_settings(guard, model.settings);
  }
  for (const Axis& axis : study.axes) {
    for (const StudySettings& choice : axis) note_settings(guard, choice);
  }
  for (const std::string& name : sweep_file_names(study))
    guard.writes_folder(job.reporting.output, name, "-o");
  guard.check();
}

void check_settings(const Job& job) {
  const SweepSettings& settings = job.sweep;
  require(!job.reporting.output.empty(), "a sweep needs a folder for its results");
  require(settings.on_slurm || settings.sbatch_options.empty(), "--sbatch needs --slurm");
  require(settings.part || !settings.one_stage, "--one-stage needs --part");
  if (!settings.on_slurm) return;
  require(!settings.part, "--slurm chooses the parts itself");
  require(!settings.text, "Slurm's tasks need the study as a file");
  require(!settings.command.empty(), "Slurm's tasks need the quiltsim command");
}

void run_stage(Stages& stages, const std::vector<PointRun>& runs, const Job& job) {
  std::string activity = runs[0].plan_only ? "Planning" : "Simulating";
  if (const auto& search = stages.study().search) {
    activity += fmt::format(" up to design {} of {}", stages.design_count(), search->budget);
  }
  const auto progress = [&](size_t done) {
    constexpr size_t kWidth = 30;
    if (!job.progress) return;
    job.progress(
        fmt::format("{} [{:<{}}] {} of {},", activity,
                    std::string(kWidth * done / runs.size(), '#'), kWidth, done, runs.size()),
        static_cast<double>(done) / runs.size());
  };
  const SweepSettings& settings = job.sweep;
  if (settings.on_slurm) {
    run_on_slurm(stages, runs,
                 {settings.command, settings.study, job.reporting.output,
                  settings.jobs.value_or(kDefaultSlurmTasks), settings.sbatch_options},
                 progress);
  } else {
    const int64_t jobs = settings.jobs.value_or(tbb::info::default_concurrency());
    (settings.forks ? run_in_processes : run_in_threads)(stages, runs, jobs, progress);
  }
}

/// Runs stages until `next` gives none, and counts the runs.
size_t run_stages(Stages& stages, const Job& job,
                  const std::function<std::vector<PointRun>()>& next) {
  size_t performed = 0;
  for (auto runs = next(); !runs.empty(); runs = next()) {
    run_stage(stages, runs, job);
    performed += runs.size();
  }
  return performed;
}

size_t run_part(Stages& stages, const Job& job) {
  const Part part = *job.sweep.part;
  if (stages.study().screen_margin && !job.sweep.one_stage) {
    return run_stages(stages, job, [&] { return stages.screened_share(part); });
  }
  std::vector<PointRun> runs = stages.pending();
  std::erase_if(runs, [&](const PointRun& run) {
    return Part::holding(run.place, part.count).number != part.number;
  });
  if (!runs.empty()) run_stage(stages, runs, job);
  return runs.size();
}

}  // namespace

SweepResult sweep(const Job& job) {
  check_settings(job);
  const SweepSettings& settings = job.sweep;
  const std::filesystem::path& folder = job.reporting.output;
  Study study = read_study(settings.study, settings.text);
  check_files(study, job);
  Stages stages(std::move(study), folder, settings.command, !settings.part);
  if (settings.part) return {.summary = fmt::format("New runs: {}\n", run_part(stages, job))};
  const size_t performed = run_stages(stages, job, [&] { return stages.pending(); });
  const StudyResults results = stages.results();
  SweepTables tables = sweep_tables(stages.study(), results);
  write_sweep_files(stages.study(), tables, folder);
  return {std::move(tables),
          fmt::format("{}\nNew runs: {}. Wrote {} in {}\n", sweep_summary(stages.study(), results),
                      performed, fmt::join(sweep_file_names(stages.study()), ", "),
                      printable(folder.string()))};
}

}  // namespace quiltsim
