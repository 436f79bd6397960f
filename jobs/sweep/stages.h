#pragma once

#include "jobs/sweep/fingerprint.h"
#include "jobs/sweep/outcome.h"

namespace quiltsim {

/// A point, to plan or to simulate.
struct PointRun {
  const Point* point = nullptr;
  std::string fingerprint;
  bool plan_only = false;
  size_t place = 0;  ///< In its stage, counting finished runs too.

  std::string key() const { return plan_only ? fingerprint + "-plan" : fingerprint; }
};

struct PointResult {
  const Point* point = nullptr;
  Outcome outcome;
  bool on_front = false;
};

/// A study, and what its folder holds of it. It has up to two stages: the planner's estimates if it
/// is screened, then the simulations.
class Stages {
 public:
  /// `command` is for Fingerprints.
  Stages(Study study, const std::filesystem::path& folder, const std::filesystem::path& command);

  const Study& study() const { return study_; }
  const OutcomeStore& store() const { return store_; }

  /// An error may have a passing cause, such as a lack of memory.
  void forget_errors() const;

  /// The unfinished runs of the first stage that has any.
  std::vector<PointRun> pending() const;

  /// Refuses an outcome whose files changed meanwhile. Safe to call from several threads.
  void save(const PointRun& run, const Outcome& outcome);

  /// A row for each point, once nothing is pending.
  std::vector<PointResult> results() const;

 private:
  std::vector<PointRun> unfinished(const std::vector<size_t>& points, bool plan_only) const;
  std::vector<size_t> worth_simulating() const;
  PointRun run_of(size_t point, bool plan_only) const;
  Outcome saved_outcome(size_t point, bool plan_only) const;
  Outcome outcome_of_point(size_t point, bool simulated) const;

  const Study study_;
  const std::vector<Point> points_;
  const OutcomeStore store_;
  Fingerprints fingerprints_;
  std::vector<size_t> eligible_;          ///< Points with a valid machine within the area limit.
  std::map<size_t, std::string> prints_;  ///< For each of those.
};

}  // namespace quiltsim
