#include <tbb/info.h>

#include <iostream>

#include "target/spelling.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress.h"
#include "tools/sweep/runners.h"
#include "tools/sweep/tables.h"

namespace quiltsim {
namespace {

using Text = const std::string&;

/// Slurm's default MaxArraySize allows task numbers up to this.
constexpr int64_t kMostJobs = 1000;
constexpr int64_t kDefaultSlurmTasks = 64;

struct SweepRequest {
  SlurmJob job;
  bool on_slurm = false;
  std::optional<int64_t> jobs;
  std::optional<Part> part;
};

Part parse_part(Text text) {
  const size_t slash = text.find('/');
  require(slash != text.npos, "'{}' is not of the form K/N", text);
  const int64_t count = parse_integer(text.substr(slash + 1), 1, kMostPoints);
  return {parse_integer(text.substr(0, slash), 1, count), count};
}

Usage sweep_usage(SweepRequest& request) {
  return {"sweep STUDY.yaml -o DIR",
          &request.job.study_file,
          {{"Sweep",
            {path_option("output,o", "DIR", "For results. Points that it holds are not run again",
                         request.job.folder),
             {"jobs,j", "N", "Points at a time (default: all cores; on Slurm, 64 tasks)",
              [&](Text count) { request.jobs = parse_integer(count, 1, kMostJobs); }},
             {"slurm", "", "Run as a Slurm job array, and wait for it",
              [&](Text) { request.on_slurm = true; }},
             {"sbatch", "OPTION", "Pass one on, as in --sbatch=--time=30; repeatable",
              [&](Text option) { request.job.options.push_back(option); }, true},
             {"part", "K/N", "Run only this share of the points, and write no tables",
              [&](Text text) { request.part = parse_part(text); }}}}}};
}

void note_settings(FileGuard& guard, const Settings& settings) {
  constexpr std::string_view kMachine = "--machine=";
  for (const Setting& setting : settings) {
    note_tensors(guard, setting.file, "a file of the study");
    for (const std::string& argument : setting.arguments) {
      if (argument.starts_with(kMachine)) note_machine(guard, argument.substr(kMachine.size()));
    }
  }
}

FileGuard guard_of(const std::filesystem::path& study_file, const std::filesystem::path& folder) {
  const Study study = read_study(study_file);
  FileGuard guard;
  guard.reads(study_file, "the study");
  for (const StudyModel& model : study.models) {
    note_model(guard, model.path);
    note_settings(guard, model.settings);
  }
  for (const Axis& axis : study.axes) {
    for (const Settings& choice : axis) note_settings(guard, choice);
  }
  for (const char* name : {"results.csv", "pareto.csv", "report.html"})
    guard.writes_folder(folder, name, "-o");
  return guard;
}

void run_stage(Sweep& sweep, const std::vector<PointRun>& runs, const SweepRequest& request) {
  ProgressLine line;
  const auto progress = [&](size_t done) {
    constexpr size_t kWidth = 30;
    line.show(fmt::format("{} [{:<{}}] {} of {},", runs[0].plan_only ? "Planning" : "Simulating",
                          std::string(kWidth * done / runs.size(), '#'), kWidth, done, runs.size()),
              static_cast<double>(done) / runs.size());
  };
  if (request.on_slurm) {
    run_on_slurm(sweep, runs, request.job, progress);
  } else {
    run_here(sweep, runs, request.jobs.value_or(tbb::info::default_concurrency()), progress);
  }
}

}  // namespace

ExitStatus sweep_command(const Arguments& arguments) {
  SweepRequest request;
  const Usage usage = sweep_usage(request);
  if (!parse_arguments(usage, arguments)) return ExitStatus::Done;
  const std::filesystem::path& folder = request.job.folder;
  require(!folder.empty(), "usage: quiltsim {}", usage.synopsis);
  require(request.on_slurm || request.job.options.empty(), "--sbatch needs --slurm");
  require(!request.on_slurm || !request.part, "--slurm chooses the parts itself");
  request.job.tasks = request.jobs.value_or(kDefaultSlurmTasks);

  guard_of(request.job.study_file, folder).check();
  Sweep sweep(request.job.study_file, folder);
  if (const std::optional<Part>& part = request.part) {
    std::vector<PointRun> runs = sweep.pending();
    std::erase_if(runs, [&](const PointRun& run) {
      return Part::holding(run, part->count).number != part->number;
    });
    run_stage(sweep, runs, request);
    return ExitStatus::Done;
  }
  sweep.forget_errors();
  size_t performed = 0;
  for (auto runs = sweep.pending(); !runs.empty(); runs = sweep.pending()) {
    run_stage(sweep, runs, request);
    performed += runs.size();
  }
  const std::vector<PointResult> results = sweep.results();
  write_sweep_files(sweep.study(), results, folder);
  std::cout << sweep_summary(sweep.study(), results)
            << fmt::format("\nNew runs: {}. Wrote results.csv, pareto.csv and report.html in {}\n",
                           performed, printable(folder.string()));
  return ExitStatus::Done;
}

}  // namespace quiltsim
