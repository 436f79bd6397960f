#pragma once

#include <string>
#include <vector>

namespace quiltsim {

inline constexpr int kCouldNotStart = 127;

struct Exit {
  int status = 0;  ///< 128 plus the signal, if one ended the process.
  std::string output;
  std::string errors;
};

/// Runs a program, without a shell, and waits for it. It dies if this process does.
Exit run_process(std::vector<std::string> words);

}  // namespace quiltsim
