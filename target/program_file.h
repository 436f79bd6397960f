#pragma once

#include <filesystem>

#include "target/program.h"

namespace quiltsim {

/// Writes atomically, with the weights. Where they are absent, the file is for timing only.
void write_program(const Program& program, const std::filesystem::path& path);

/// Weights stay in the file until a run asks for them. Throws InputError for a malformed file.
/// The program's contents are not checked here: see simulator/program_check.h.
Program read_program(const std::filesystem::path& path);

/// Whether the file starts as a program file does.
bool is_program_file(const std::filesystem::path& path);

}  // namespace quiltsim
