#include "jobs/run.h"

#include "jobs/batches.h"
#include "jobs/job_files.h"
#include "jobs/labels.h"
#include "jobs/node_errors.h"
#include "jobs/prepare.h"
#include "jobs/thread_limit.h"

namespace quiltsim {

std::string describe(const RunResult& result) {
  return summary(result.results) + (result.comparison ? '\n' + result.comparison->text : "");
}

void check_reporting(const Job& job) {
  const Reporting& reporting = job.reporting;
  const ResultPaths& paths = reporting.paths;
  require(!reporting.tolerance || !reporting.expect.empty(), "--tolerance needs --expect");
  require(reporting.baseline.empty() || !paths.report.empty(), "--compare needs --report");
  require(job.simulate.traced_tiles.empty() || !paths.trace.empty(), "--trace-tiles needs --trace");
  require(!job.plan_only || (paths.trace.empty() && reporting.baseline.empty()),
          "--trace and --compare need a simulation, which --plan-only leaves out");
  check_files(job);
}

void simulate_or_report_memory(const Job& job, const StreamTensors& inputs, Results& results) {
  try {
    simulate(job, inputs, results);
  } catch (const DoesNotFit& error) {
    results.misfit = error.what();
    write_results(results, job.reporting.paths, job.reporting.baseline);
    throw;
  }
}

void report(const Job& job, RunResult& result) {
  const Reporting& reporting = job.reporting;
  if (!reporting.expect.empty()) {
    result.comparison = compare(result.results, reporting.expect, reporting.tolerance);
  }
  write_results(result.results, reporting.paths, reporting.baseline);
}

void run(const Job& job, RunResult& result) {
  check_reporting(job);
  require(!job.reporting.errors || !is_compiled(job), "--errors needs the model, not a program");
  const ThreadLimit limit(job.threads);
  PreparedJob prepared = prepare(job);
  Results& results = result.results = std::move(prepared.results);
  StreamTensors inputs;
  if (const Program& program = results.program; results.options.values) {
    add_labels(prepared.given, labels_name(program), program.training.classes, job.labels);
    inputs = bind_rows(program, prepared.given);
  }
  simulate_or_report_memory(job, inputs, results);
  if (job.reporting.errors) results.errors = measure_errors(job, prepared.given);
  report(job, result);
}

RunResult run(const Job& job) {
  RunResult result;
  run(job, result);
  return result;
}

}  // namespace quiltsim
