#pragma once

#include <string>
#include <vector>

#include "jobs/settings/setting.h"

namespace quiltsim {

struct Machine;

/// How to repeat a job from any folder. It leaves out what is written, and the number of threads,
/// since neither changes a figure.
struct Invocation {
  std::string model_path;  ///< Empty if there is no such file.
  std::vector<std::string> options;
  std::string command;
  /// What the caller passed in memory, and the command therefore lacks.
  std::vector<std::string> from_memory;
};

/// `machine` is the one that the job ended up with.
Invocation invocation_of(Command command, const Job& job, const Machine& machine);

/// `quiltsim` and the words, quoted for a shell.
std::string command_line(const std::vector<std::string>& words);

}  // namespace quiltsim
