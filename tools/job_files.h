#pragma once

#include "tools/file_guard.h"
#include "tools/job.h"

// Tells a guard which files a job reads. What cannot be read is left for the job to report.

namespace quiltsim {

/// The model and its weight files, or the stored program.
void note_model(FileGuard& guard, const std::filesystem::path& model);
/// A machine file and its bases.
void note_machine(FileGuard& guard, const std::string& name_or_path);
/// A file, or the tensor files in a folder.
void note_tensors(FileGuard& guard, const std::filesystem::path& path, const std::string& what);

/// A guard that knows all the inputs of a job.
FileGuard guard_of(const Job& job);

}  // namespace quiltsim
