#pragma once

#include "jobs/sweep/study.h"
#include "target/machine.h"

namespace quiltsim {

/// One model with one choice from each axis. It points into its study.
struct Point {
  const StudyModel* model = nullptr;
  std::map<std::string, const StudySetting*> settings;
  std::optional<Machine> machine;  ///< Absent if its keys contradict each other.
  std::string contradiction;

  /// Reads the files that its settings name. Throws InputError.
  Job job() const;
  /// The words after `quiltsim` that run it.
  std::vector<std::string> arguments() const;
  /// A machine key's value in its plain unit, or an option's as the study gives it.
  std::string value_of(const std::string& key) const;
  /// Reads its machine's files again. Throws InputError.
  Machine reload_machine() const;
};

/// Model by model, with the last axis changing fastest.
std::vector<Point> points_of(const Study& study);

}  // namespace quiltsim
