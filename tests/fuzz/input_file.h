#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <span>

#include "target/error.h"

namespace quiltsim {

/// Gives `read` a file that holds `bytes`. Anything but success or InputError is a finding.
template <typename Read>
int try_reading(std::span<const std::uint8_t> bytes, Read read) {
  const auto folder =
      std::filesystem::temp_directory_path() / fmt::format("quiltsim-fuzz-{}", getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "input", std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  try {
    read(folder / "input");
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  std::filesystem::remove_all(folder);
  return 0;
}

}  // namespace quiltsim
