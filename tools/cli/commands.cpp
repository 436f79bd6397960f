#include "tools/cli/commands.h"

#include <iostream>
#include <sstream>

#include "target/spelling.h"

namespace quiltsim {
namespace {

struct Command {
  std::string name;
  std::string_view purpose;
  ExitStatus (*run)(const Arguments&);
};

std::vector<Command> commands() {
  return {
      {"run", "Simulate a model or a program, and compare the estimate", run_command},
      {"train", "Simulate training steps of a model", train_command},
      {"compile", "Turn a model into a program file", compile_command},
      {"calibrate", "Fit the planner's costs, or a machine to measured timings", calibrate_command},
      {"validate", "Check estimates, the timing model, or the match to silicon", validate_command},
      {"inspect", "List a program's memory, plans, steps and exchanges", inspect_command},
      {"sweep", "Run a study over machines, options and models", sweep_command},
  };
}

std::string overview() {
  std::string text = "Usage: quiltsim COMMAND [OPTION]...\n\n";
  for (const Command& command : commands()) {
    text += fmt::format("  {:<11}{}\n", command.name, command.purpose);
  }
  return text + "\n'quiltsim COMMAND --help' lists a command's options.\n";
}

ExitStatus dispatch(const Arguments& arguments) {
  if (arguments.empty()) {
    std::cerr << overview();
    return ExitStatus::BadInput;
  }
  const std::string& word = arguments[0];
  if (word == "--help" || word == "-h" || word == "help" || word == "--version") {
    std::cout << (word == "--version" ? "quiltsim " QUILTSIM_VERSION "\n" : overview());
    return ExitStatus::Done;
  }
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name == word) return command.run({arguments.begin() + 1, arguments.end()});
    names.push_back(command.name);
  }
  refuse("unknown command '{}'; the nearest is '{}'", word, nearest_word(word, names));
}

ExitStatus fail(ExitStatus status, const std::string& message) {
  std::istringstream lines("quiltsim: " + message);
  for (std::string line; std::getline(lines, line);) std::cerr << printable(line) << '\n';
  return status;
}

}  // namespace

ExitStatus run_command_line(const Arguments& arguments) {
  try {
    const ExitStatus status = dispatch(arguments);
    require(std::cout.flush().good(), "cannot write to standard output");
    return status;
  } catch (const InputError& error) {
    return fail(ExitStatus::BadInput, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(ExitStatus::BadInput, error.what());
  } catch (const std::bad_alloc&) {
    return fail(ExitStatus::BadInput, "this computer has too little memory for the job");
  } catch (const DoesNotFit& error) {
    return fail(ExitStatus::DoesNotFit, error.what());
  } catch (const std::exception& error) {
    return fail(ExitStatus::Bug,
                fmt::format("internal error (a bug in quiltsim): {}", error.what()));
  }
}

}  // namespace quiltsim
