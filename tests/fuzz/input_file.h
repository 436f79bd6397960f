#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <span>

#include "target/error.h"

namespace quiltsim {

/// One folder for the whole run, so that a model's external data can name no other file.
struct InputFolder {
  InputFolder() { std::filesystem::create_directory(path); }
  ~InputFolder() { std::filesystem::remove_all(path); }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("quiltsim-fuzz-{}", getpid());
};

/// Gives `read` a file that holds `bytes`. Anything but success or InputError is a finding.
template <typename Read>
int try_reading(std::span<const std::uint8_t> bytes, Read read) {
  static const InputFolder folder;
  const std::filesystem::path file = folder.path / "input";
  std::ofstream(file, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  try {
    read(file);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  std::filesystem::remove(file);
  return 0;
}

}  // namespace quiltsim
