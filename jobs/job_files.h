#pragma once

#include "jobs/file_guard.h"
#include "jobs/job.h"

// Tells a guard which files a job reads and writes. What cannot be read is left for the job to
// report.

namespace quiltsim {

/// The model and its weight files, or the stored program.
void note_model(FileGuard& guard, const std::filesystem::path& model);
/// A machine file and its bases.
void note_machine(FileGuard& guard, const std::string& name_or_path);
/// A file, or the tensor files in a folder.
void note_tensors(FileGuard& guard, const std::filesystem::path& path, const std::string& what);

void note_inputs(FileGuard& guard, const Job& job);

/// A guard that knows what a job writes. A sweep has its own.
FileGuard outputs_of(const Job& job);

/// Refuses a job that would overwrite its inputs, or could not write its results.
void check_files(const Job& job);

}  // namespace quiltsim
