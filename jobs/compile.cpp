#include "jobs/compile.h"

#include "jobs/job_files.h"
#include "jobs/prepare.h"
#include "jobs/thread_limit.h"
#include "simulator/program_check.h"
#include "target/program_file.h"

namespace quiltsim {

Executable::Executable(const Job& job)
    : job_(job), input_files_{job.inputs.files, job.inputs.folder} {
  const ThreadLimit limit(job.threads);
  auto [results, given] = prepare(job);
  if (!results.stored) require_fit(results.program, job.compile);
  inputs_ = std::move(given);
  job_.loaded_machine = results.machine;
  job_.compiled = std::make_shared<const Results>(std::move(results));
  job_.overrides.clear();
  std::erase_if(job_.given, [](const GivenSetting& given) {
    return given.setting->topic == Topic::Machine || given.setting->topic == Topic::Inputs;
  });
  job_.compiler_settings.clear();
  job_.inputs = {};
  job_.reporting = {};
  job_.progress = nullptr;
}

void Executable::save(const std::filesystem::path& path) const {
  Job origin = job_;
  origin.inputs = input_files_;
  FileGuard guard;
  guard.writes(path, "the program");
  note_inputs(guard, origin);
  guard.check();
  write_program(results().program, path);
}

Executable compile(const Job& job) {
  require(!is_compiled(job), "{} is already a program", job.model.string());
  check_files(job);
  Executable executable(job);
  const std::filesystem::path& output = job.reporting.output;
  if (!output.empty()) write_program(executable.results().program, output);
  return executable;
}

std::string inspect(const std::filesystem::path& path) {
  const Program program = read_program(path);
  check(program);
  return listing(program);
}

}  // namespace quiltsim
