#include "tools/cli/commands.h"

#include <iostream>
#include <sstream>

#include "jobs/calibrate/calibrate.h"
#include "jobs/compile.h"
#include "jobs/failure.h"
#include "jobs/generate.h"
#include "jobs/job_files.h"
#include "jobs/settings/words.h"
#include "jobs/sweep/sweep.h"
#include "jobs/traffic/traffic.h"
#include "jobs/train.h"
#include "jobs/validate/validate.h"
#include "target/spelling.h"
#include "tools/cli/progress.h"

namespace quiltsim {
namespace {

/// What a command prints.
struct Reply {
  std::string text;
  ExitStatus status = ExitStatus::Done;
  bool beside_a_file = false;  ///< A file goes to standard output, so the text may not.
};

enum class Operand : std::uint8_t { None, Model, Study };

struct Usage {
  std::string synopsis;
  SettingList settings;
  Operand operand = Operand::Model;
  bool needs_output = false;
};

/// Reads the arguments into a job, and has `work` do it.
Reply perform(const Usage& usage, const Arguments& arguments,
              const std::function<Reply(Job&)>& work) {
  Job job;
  std::filesystem::path* operand = nullptr;
  if (usage.operand == Operand::Model) operand = &job.model;
  if (usage.operand == Operand::Study) operand = &job.sweep.study;
  if (apply_words(usage.settings, arguments, job, operand) == Asked::ForHelp) {
    return {fmt::format("Usage: quiltsim {} [OPTION]...\n\n{}", usage.synopsis,
                        help_text(usage.settings))};
  }
  require(!(operand && operand->empty()) && !(usage.needs_output && job.reporting.output.empty()),
          "usage: quiltsim {}", usage.synopsis);
  ProgressLine line(!job.calibration.measured.empty());
  if (job.dumped_passes.empty()) job.progress = std::bind_front(&ProgressLine::show, &line);
  Reply reply = work(job);
  reply.beside_a_file = outputs_of(job).writes_standard_output();
  return reply;
}

Reply reply_of(const RunResult& result) {
  const bool differs = result.comparison && !result.comparison->matches;
  return {describe(result), differs ? ExitStatus::OutputsDiffer : ExitStatus::Done};
}

Reply run_command(const Arguments& arguments) {
  return perform({"run MODEL.onnx|PROGRAM", settings_for(Command::Run)}, arguments,
                 [](const Job& job) { return reply_of(run(job)); });
}

Reply train_command(const Arguments& arguments) {
  return perform({"train MODEL.onnx", settings_for(Command::Train)}, arguments,
                 [](const Job& job) { return reply_of(train(job)); });
}

Reply generate_command(const Arguments& arguments) {
  return perform({"generate FOLDER|MODEL.onnx", settings_for(Command::Generate)}, arguments,
                 [](const Job& job) { return reply_of(generate(job)); });
}

Reply compile_command(const Arguments& arguments) {
  return perform(
      {"compile MODEL.onnx -o PROGRAM", settings_for(Command::Compile), Operand::Model, true},
      arguments, [](const Job& job) { return Reply{summary(compile(job).results())}; });
}

Reply calibrate_command(const Arguments& arguments) {
  return perform({"calibrate -o FILE", settings_for(Command::Calibrate), Operand::None}, arguments,
                 [](const Job& job) {
                   require(!job.reporting.output.empty(), "calibrate needs -o FILE");
                   return Reply{calibrate(job).summary};
                 });
}

Reply validate_command(const Arguments& arguments) {
  constexpr std::string_view kLinks =
      "Usage: quiltsim validate LINK [OPTION]...\n\n"
      "  estimates MODEL|PROGRAM  The planner's estimates against the simulation\n"
      "  regret MODEL             The chosen plans against their runners-up\n"
      "  stepped MODEL|PROGRAM    The fast model against the cycle-stepped one\n"
      "  silicon                  The simulator against measurements of real chips\n";
  require(!arguments.empty(), "{}", kLinks);
  const std::string& word = arguments[0];
  if (word == "--help" || word == "-h") return {std::string(kLinks)};
  const Command link = link_named(word);
  const bool has_model = link != Command::Silicon;
  return perform({"validate " + word + (has_model ? " MODEL" : ""), settings_for(link),
                  has_model ? Operand::Model : Operand::None},
                 {arguments.begin() + 1, arguments.end()},
                 [&](const Job& job) { return Reply{describe(validate(link, job))}; });
}

Reply traffic_command(const Arguments& arguments) {
  return perform({"traffic FILE.csv", settings_for(Command::Traffic)}, arguments,
                 [](const Job& job) { return Reply{traffic(job).summary}; });
}

Reply inspect_command(const Arguments& arguments) {
  return perform({"inspect PROGRAM"}, arguments,
                 [](const Job& job) { return Reply{inspect(job.model)}; });
}

Reply sweep_command(const Arguments& arguments) {
  return perform({"sweep STUDY.yaml -o DIR", settings_for(Command::Sweep), Operand::Study, true},
                 arguments, [](Job& job) {
                   job.sweep.command = std::filesystem::read_symlink("/proc/self/exe");
                   job.sweep.forks = true;
                   return Reply{sweep(job).summary};
                 });
}

struct Verb {
  std::string_view name;
  std::string_view purpose;
  Reply (*run)(const Arguments&);
};

constexpr Verb kVerbs[] = {
    {"run", "Simulate a model or a program, and compare the estimate", run_command},
    {"train", "Simulate training steps of a model", train_command},
    {"generate", "Simulate a language model's prompt and its next tokens", generate_command},
    {"compile", "Turn a model into a program file", compile_command},
    {"calibrate", "Fit the planner's costs, or a machine to measured timings", calibrate_command},
    {"validate", "Check estimates, the timing model, or the match to silicon", validate_command},
    {"traffic", "Time a list of transfers on a machine's network", traffic_command},
    {"inspect", "List a program's memory, plans, steps and exchanges", inspect_command},
    {"sweep", "Run a study over machines, options and models", sweep_command},
};

std::string overview() {
  std::string text = "Usage: quiltsim COMMAND [OPTION]...\n\n";
  for (const Verb& verb : kVerbs) text += fmt::format("  {:<11}{}\n", verb.name, verb.purpose);
  return text + "\n'quiltsim COMMAND --help' lists a command's options.\n";
}

Reply dispatch(const Arguments& arguments) {
  if (arguments.empty()) return {overview(), ExitStatus::BadInput};
  const std::string& word = arguments[0];
  if (word == "--help" || word == "-h" || word == "help") return {overview()};
  if (word == "--version") return {"quiltsim " QUILTSIM_VERSION "\n"};
  std::vector<std::string> names;
  for (const Verb& verb : kVerbs) {
    if (verb.name == word) return verb.run({arguments.begin() + 1, arguments.end()});
    names.emplace_back(verb.name);
  }
  refuse("unknown command '{}'; the nearest is '{}'", word, nearest_word(word, names));
}

ExitStatus fail(const Failure& failure) {
  std::istringstream lines("quiltsim: " + failure.message);
  for (std::string line; std::getline(lines, line);) std::cerr << printable(line) << '\n';
  if (failure.kind == Failure::Kind::Bug) return ExitStatus::Bug;
  return failure.kind == Failure::Kind::DoesNotFit ? ExitStatus::DoesNotFit : ExitStatus::BadInput;
}

}  // namespace

ExitStatus run_command_line(const Arguments& arguments) {
  try {
    const auto [text, status, beside_a_file] = dispatch(arguments);
    (beside_a_file || status == ExitStatus::BadInput ? std::cerr : std::cout) << text;
    require(std::cout.flush().good(), "cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    return fail(failure_of(error));
  }
}

}  // namespace quiltsim
