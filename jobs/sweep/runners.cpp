#include "jobs/sweep/runners.h"

#include <tbb/task_arena.h>

#include <atomic>
#include <cstring>
#include <future>
#include <list>

#include "jobs/failure.h"
#include "jobs/generate.h"
#include "jobs/sweep/process.h"
#include "jobs/train.h"

namespace quiltsim {
namespace {

/// A point's failure is its outcome. Only what `progress` throws goes further.
Outcome perform(const PointRun& point_run, const Progress& progress,
                std::optional<int64_t> threads) {
  RunResult result;
  try {
    Job job = point_run.point->job();
    job.plan_only = point_run.plan_only;
    job.threads = threads;
    job.progress = progress;
    const Command command = point_run.point->model->command;
    command == Command::Train      ? train(job, result)
    : command == Command::Generate ? generate(job, result)
                                   : run(job, result);
    return outcome_of(result.results);
  } catch (const std::exception& error) {
    const auto [kind, message] = failure_of(error);
    Outcome outcome = result.results.misfit.empty() ? Outcome{} : outcome_of(result.results);
    outcome.status = kind == Failure::Kind::DoesNotFit ? Status::DoesNotFit : Status::Error;
    outcome.message = first_line(message);
    return outcome;
  }
}

Outcome outcome_of(const Exit& exit) {
  if (exit.status == 0) {
    if (const std::optional<Outcome> outcome = parse_outcome(exit.output)) return *outcome;
  }
  return {Status::Error, exit.status > 128
                             ? fmt::format("ended by a signal: {}", strsignal(exit.status - 128))
                             : fmt::format("ended with status {}", exit.status)};
}

/// Not a std::exception, so that no point takes it for a failure of its own.
struct Stopped {
  std::exception_ptr cause;
};

}  // namespace

void run_in_threads(Stages& stages, const std::vector<PointRun>& runs, int64_t jobs,
                    const RunProgress& progress) {
  const int64_t lanes = std::min(jobs, std::ssize(runs));
  std::atomic<size_t> next = 0, done = 0;
  const auto report = [&](std::string_view /*activity*/, double /*share*/) {
    try {
      progress(done);
    } catch (...) {
      throw Stopped{std::current_exception()};
    }
  };
  const auto work = [&] {
    try {
      tbb::task_arena arena(static_cast<int>(jobs / lanes));
      for (size_t k = next++; k < runs.size(); k = next++) {
        stages.save(runs[k], arena.execute([&] { return perform(runs[k], report, {}); }));
        progress(++done);
      }
    } catch (...) {
      next = runs.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  while (std::ssize(workers) < lanes) workers.push_back(std::async(std::launch::async, work));
  try {
    for (std::future<void>& worker : workers) worker.get();
  } catch (const Stopped& stopped) {
    std::rethrow_exception(stopped.cause);
  }
}

void run_in_processes(Stages& stages, const std::vector<PointRun>& runs, int64_t jobs,
                      const RunProgress& progress) {
  const int64_t lanes = std::min(jobs, std::ssize(runs));
  std::list<Child> children;
  std::map<const Child*, const PointRun*> tasks;
  auto next = runs.begin();
  for (size_t done = 0; done < runs.size();) {
    for (; std::ssize(children) < lanes && next != runs.end(); ++next) {
      const auto task = [&] { return to_json(perform(*next, {}, jobs / lanes)); };
      tasks[&children.emplace_back(task)] = &*next;
    }
    const auto child = first_to_end(children);
    stages.save(*tasks.at(&*child), outcome_of(child->wait()));
    children.erase(child);
    progress(++done);
  }
}

}  // namespace quiltsim
