#pragma once

#include "jobs/job.h"

namespace quiltsim {

/// A program that can be run many times, on any machine that has room for it.
class Executable {
 public:
  /// Compiles the job's model, or loads its stored program. Throws DoesNotFit.
  explicit Executable(const Job& job);

  /// Without a timing.
  const Results& results() const { return *job_.compiled; }
  /// Runs the program with the settings that it was made with, and without inputs.
  const Job& job() const { return job_; }
  /// Those that it was made with.
  const NamedTensors& inputs() const { return inputs_; }

  void save(const std::filesystem::path& path) const;

 private:
  Job job_;
  NamedTensors inputs_;
  Inputs input_files_;  ///< Which `save` must not overwrite.
};

/// Compiles a model, and writes the program if the job asks for it.
Executable compile(const Job& job);

/// The listing of a stored program.
std::string inspect(const std::filesystem::path& path);

}  // namespace quiltsim
