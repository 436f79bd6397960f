#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace quiltsim {

enum class ExitStatus : std::uint8_t {
  Done = 0,
  OutputsDiffer = 1,
  BadInput = 2,
  DoesNotFit = 3,
  Bug = 70,
};

using Arguments = std::vector<std::string>;

/// Runs the command that the first argument names, and reports any failure on standard error.
ExitStatus run_command_line(const Arguments& arguments);

}  // namespace quiltsim
