#include <ostream>

#include "target/program_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress.h"

namespace quiltsim {

ExitStatus compile_command(const Arguments& arguments) {
  Job job;
  std::filesystem::path output;
  const Usage usage = {
      "compile MODEL.onnx -o PROGRAM",
      &job.model,
      {{"Results", {output_option("output,o", "PROGRAM", "The file to write", output)}},
       input_options(job),
       machine_options(job),
       compiler_options(job),
       scaling_options(job)}};
  if (!parse_arguments(usage, arguments)) return ExitStatus::Done;
  require(!output.empty(), "usage: quiltsim {}", usage.synopsis);
  require(!is_program_file(job.model), "{} is already a program", job.model.string());
  FileGuard guard = guard_of(job);
  guard.writes(output, "-o");
  guard.check();

  ProgressLine progress(job);
  const Results results = prepare(job).results;
  require_fit(results.program, job.compile);
  write_program(results.program, output);
  progress.clear();
  summary_stream(guard) << summary(results);
  return ExitStatus::Done;
}

}  // namespace quiltsim
