#pragma once

#include <deque>

#include "jobs/sweep/fingerprint.h"
#include "jobs/sweep/search.h"
#include "jobs/sweep/sensitivity.h"

namespace quiltsim {

/// A point, to plan or to simulate.
struct PointRun {
  const Point* point = nullptr;
  std::string fingerprint;
  bool plan_only = false;
  size_t place = 0;  ///< In its stage, counting finished runs too.

  std::string key() const { return plan_only ? fingerprint + "-plan" : fingerprint; }
};

/// It points into its Stages.
struct StudyResults {
  std::vector<PointResult> points;    ///< Model by model.
  std::vector<DesignResult> designs;  ///< If the study has an objective.
  std::vector<Effect> effects;        ///< On the best design, if the study asks for them.
};

/// A study, and what its folder holds of it. Each stage needs the results of those before it: the
/// planner's estimates if it is screened, the simulations or each round of a search, and then the
/// sensitivity. Any process that reads the folder arrives at the same stage.
class Stages {
 public:
  /// `command` is for Fingerprints. An error may have a passing cause, such as a lack of memory, so
  /// one process can take it on itself to `retry` them.
  Stages(Study study, const std::filesystem::path& folder, const std::filesystem::path& command,
         bool retry);

  const Study& study() const { return study_; }
  const OutcomeStore& store() const { return store_; }
  size_t design_count() const { return designs_.size(); }

  /// The unfinished runs of the first stage that has any.
  std::vector<PointRun> pending();

  /// The unfinished runs of one part of a screened study: its plans, and then the simulations of
  /// those that no plan so far rules out. More plans only rule out more, so the parts need not wait
  /// for each other to cover all that the study needs.
  std::vector<PointRun> screened_share(Part part) const;

  /// Refuses an outcome whose files changed meanwhile. Safe to call from several threads.
  void save(const PointRun& run, const Outcome& outcome);

  /// Once nothing is pending.
  StudyResults results() const;

 private:
  using Places = std::vector<size_t>;

  void add(Point point, bool within_limits);
  void add(const std::vector<Design>& designs);
  /// Adds the points of the next stage. False if there is none.
  bool advance();
  bool search_further();
  void raise_resources();

  size_t design_points() const { return designs_.size() * study_.models.size(); }
  Places runnable(size_t first, size_t end) const;
  std::vector<PointRun> unfinished(const Places& points, bool plan_only) const;
  /// By the plans that the folder holds.
  Places worth_simulating() const;
  PointRun run_of(size_t point, bool plan_only) const;
  Outcome saved_outcome(size_t point, bool plan_only) const;
  /// Design by design.
  std::vector<PointResult> point_results() const;
  std::vector<DesignResult> design_results(std::span<const PointResult> points) const;

  const Study study_;
  const OutcomeStore store_;
  const bool retry_;
  Fingerprints fingerprints_;
  PointMaker maker_;
  std::optional<Search> search_;
  std::vector<Design> designs_;
  std::optional<std::vector<Increase>> increases_;
  std::deque<StudySetting> raised_;       ///< The settings of those increases.
  std::deque<Point> points_;              ///< Each model of each design, and then of each increase.
  std::map<size_t, std::string> prints_;  ///< For those with a valid machine within the area limit.
};

}  // namespace quiltsim
