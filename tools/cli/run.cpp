#include <iostream>

#include "tools/cli/commands.h"
#include "tools/cli/progress.h"
#include "tools/results/expect.h"

namespace quiltsim {

void simulate_or_report_memory(const Job& job, const StreamTensors& inputs, Results& results,
                               const Reporting& reporting) {
  try {
    simulate(job, inputs, results);
  } catch (const DoesNotFit&) {
    write_results(results, reporting.paths);
    throw;
  }
}

ExitStatus report(const Results& results, const Reporting& reporting) {
  std::string text = summary(results);
  Comparison comparison;
  if (!reporting.expect.empty()) {
    comparison = compare(results, reporting.expect, reporting.tolerance);
    text += '\n' + comparison.text;
  }
  write_results(results, reporting.paths);
  std::cout << text;
  return comparison.matches ? ExitStatus::Done : ExitStatus::OutputsDiffer;
}

ExitStatus run_command(const Arguments& arguments) {
  Job job;
  Reporting reporting;
  const Usage usage = {"run MODEL.onnx|PROGRAM",
                       &job.model,
                       {input_options(job), result_options(job, reporting), machine_options(job),
                        compiler_options(job), simulator_options(job)}};
  if (!parse_arguments(usage, arguments)) return ExitStatus::Done;
  require(!reporting.tolerance || !reporting.expect.empty(), "--tolerance needs --expect");

  ProgressLine progress(job);
  auto [results, given] = prepare(job);
  const StreamTensors inputs =
      job.computes_values() ? bind_inputs(results.program, given) : StreamTensors();
  simulate_or_report_memory(job, inputs, results, reporting);
  progress.clear();
  return report(results, reporting);
}

}  // namespace quiltsim
