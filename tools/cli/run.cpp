#include <ostream>

#include "tools/batches.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress.h"
#include "tools/labels.h"
#include "tools/results/expect.h"

namespace quiltsim {

void simulate_or_report_memory(const Job& job, const StreamTensors& inputs, Results& results,
                               const Reporting& reporting) {
  try {
    simulate(job, inputs, results);
  } catch (const DoesNotFit& error) {
    results.misfit = error.what();
    write_results(results, reporting.paths, reporting.baseline);
    throw;
  }
}

ExitStatus report(const Results& results, const Reporting& reporting, std::ostream& out) {
  std::string text = summary(results);
  Comparison comparison;
  if (!reporting.expect.empty()) {
    comparison = compare(results, reporting.expect, reporting.tolerance);
    text += '\n' + comparison.text;
  }
  write_results(results, reporting.paths, reporting.baseline);
  out << text;
  return comparison.matches ? ExitStatus::Done : ExitStatus::OutputsDiffer;
}

Usage run_usage(Job& job, const OptionGroup& results) {
  return {"run MODEL.onnx|PROGRAM",
          &job.model,
          {input_options(job), results, machine_options(job), compiler_options(job),
           scaling_options(job), simulator_options(job)}};
}

ExitStatus run_command(const Arguments& arguments) {
  Job job;
  Reporting reporting;
  Usage usage = run_usage(job, result_options(job, reporting));
  usage.groups[0].options.push_back(
      path_option("labels", "FILE", "For a stored training program", job.labels));
  if (!parse_arguments(usage, arguments)) return ExitStatus::Done;
  check_result_options(job, reporting);
  const FileGuard guard = guard_of(job, reporting);
  guard.check();

  ProgressLine progress(job);
  auto [results, given] = prepare(job);
  StreamTensors inputs;
  if (const Program& program = results.program; results.options.values) {
    add_labels(given, labels_name(program), program.training.classes, job.labels);
    inputs = bind_rows(program, given);
  }
  simulate_or_report_memory(job, inputs, results, reporting);
  progress.clear();
  return report(results, reporting, summary_stream(guard));
}

}  // namespace quiltsim
