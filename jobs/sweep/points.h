#pragma once

#include "jobs/sweep/study.h"
#include "jobs/sweep/surrogate.h"
#include "target/machine.h"

namespace quiltsim {

/// One model with one choice from each axis. It points into its study.
struct Point {
  const StudyModel* model = nullptr;
  std::map<std::string, const StudySetting*> settings;
  std::optional<Machine> machine;  ///< Absent if its keys contradict each other.
  std::string contradiction;

  /// They win over those that it has.
  void add(const StudySettings& more);
  /// The same point with one machine key changed. It has a machine.
  Point with(const StudySetting& machine_key) const;
  /// Reads the files that its settings name. Throws InputError.
  Job job() const;
  /// The words after `quiltsim` that run it.
  std::vector<std::string> arguments() const;
  /// A machine key's value in its plain unit, or an option's as the study gives it.
  std::string value_of(const std::string& key) const;
  /// Reads its machine's files again. Throws InputError.
  Machine reload_machine() const;
};

/// Makes the points of one study, reading each machine's file once.
class PointMaker {
 public:
  explicit PointMaker(const Study& study) : study_(study) {}

  Point point(const StudyModel& model, const Design& design);

 private:
  const Study& study_;
  std::map<std::string, Machine> bases_;
};

/// The grid or its sample, with the last axis changing fastest.
std::vector<Design> listed_designs(const Study& study);

SearchSpace search_space(const Study& study);

}  // namespace quiltsim
