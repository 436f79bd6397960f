#include "jobs/sweep/stages.h"

#include <algorithm>
#include <set>

#include "jobs/results/energy.h"
#include "jobs/sweep/pareto.h"

namespace quiltsim {
namespace {

/// What is known of a point before it runs.
Outcome outcome_on_paper(const Point& point) {
  if (!point.machine) return {Status::Error, point.contradiction};
  return {.status = Status::Ok, .figures = {{"area_mm2", area_mm2(*point.machine).total()}}};
}

Outcome held_to_limits(Outcome outcome, const Study& study) {
  for (const auto& [name, most] : study.limits) {
    const auto figure = outcome.figures.find(name);
    if (outcome.status != Status::Ok || figure == outcome.figures.end()) continue;
    if (figure->second <= most) continue;
    outcome.status = Status::OverLimit;
    outcome.message = fmt::format("{} is above {}", name, most);
  }
  return outcome;
}

/// With `fill`, all points have the same area to spend. What one leaves over is no merit.
double area_spent(const Study& study, const Outcome& outcome) {
  return (study.fill.empty() ? outcome.figures : study.limits).at("area_mm2");
}

/// Models do not compete. Time and energy are for one sample, since a batch size can be varied.
void mark_fronts(const Study& study, std::vector<PointResult>& results) {
  std::map<const StudyModel*, std::vector<PointResult*>> finished;
  for (PointResult& result : results) {
    if (result.outcome.status == Status::Ok) finished[result.point->model].push_back(&result);
  }
  for (const auto& [model, rows] : finished) {
    std::vector<Costs> costs;
    for (const PointResult* row : rows) {
      const Outcome& outcome = row->outcome;
      costs.push_back({outcome.for_a_sample("seconds"), outcome.for_a_sample("energy_joules"),
                       area_spent(study, outcome)});
    }
    const std::vector<bool> front = pareto_front(costs);
    for (size_t k = 0; k < rows.size(); ++k) rows[k]->on_front = front[k];
  }
}

}  // namespace

Stages::Stages(Study study, const std::filesystem::path& folder,
               const std::filesystem::path& command)
    : study_(std::move(study)),
      points_(points_of(study_)),
      store_(folder / "points"),
      fingerprints_(command) {
  for (size_t k = 0; k < points_.size(); ++k) {
    if (held_to_limits(outcome_on_paper(points_[k]), study_).status != Status::Ok) continue;
    eligible_.push_back(k);
    prints_[k] = fingerprints_.of(points_[k], *points_[k].machine);
  }
}

PointRun Stages::run_of(size_t point, bool plan_only) const {
  return {&points_[point], prints_.at(point), plan_only};
}

Outcome Stages::saved_outcome(size_t point, bool plan_only) const {
  const std::optional<Outcome> outcome = store_.find(run_of(point, plan_only).key());
  require(outcome.has_value(), "a saved point has vanished; is another sweep using the folder?");
  return *outcome;
}

void Stages::forget_errors() const {
  for (const size_t point : eligible_) {
    for (const bool plan_only : {true, false}) {
      const std::string key = run_of(point, plan_only).key();
      const std::optional<Outcome> outcome = store_.find(key);
      if (outcome && outcome->status == Status::Error) store_.forget(key);
    }
  }
}

std::vector<PointRun> Stages::unfinished(const std::vector<size_t>& points, bool plan_only) const {
  std::vector<PointRun> runs;
  std::set<std::string> seen;
  for (const size_t point : points) {
    PointRun run = run_of(point, plan_only);
    run.place = seen.size();
    if (seen.insert(run.key()).second && !store_.find(run.key())) runs.push_back(std::move(run));
  }
  return runs;
}

std::vector<size_t> Stages::worth_simulating() const {
  if (!study_.screen_margin) return eligible_;
  struct Planned {
    std::vector<size_t> points;
    std::vector<Estimate> estimates;
  };
  std::map<const StudyModel*, Planned> by_model;
  for (const size_t k : eligible_) {
    const Outcome outcome = saved_outcome(k, true);
    if (outcome.status != Status::Ok) continue;
    const double seconds = outcome.for_a_sample("estimated_cycles") / points_[k].machine->clock_hz;
    Planned& planned = by_model[points_[k].model];
    planned.points.push_back(k);
    planned.estimates.push_back({area_spent(study_, outcome), seconds});
  }
  std::vector<size_t> chosen;
  for (const auto& [model, planned] : by_model) {
    const std::vector<bool> marks = promising(planned.estimates, *study_.screen_margin);
    for (size_t k = 0; k < marks.size(); ++k) {
      if (marks[k]) chosen.push_back(planned.points[k]);
    }
  }
  return chosen;
}

std::vector<PointRun> Stages::pending() const {
  if (study_.screen_margin) {
    if (auto runs = unfinished(eligible_, true); !runs.empty()) return runs;
  }
  return unfinished(worth_simulating(), false);
}

void Stages::save(const PointRun& run, const Outcome& outcome) {
  require(fingerprints_.of(*run.point, run.point->reload_machine()) == run.fingerprint,
          "a file of the study changed while it ran; run the sweep again");
  store_.save(run.key(), outcome);
}

Outcome Stages::outcome_of_point(size_t point, bool simulated) const {
  Outcome paper = held_to_limits(outcome_on_paper(points_[point]), study_);
  if (paper.status != Status::Ok) return paper;
  Outcome outcome = saved_outcome(point, !simulated);
  outcome.figures.merge(paper.figures);
  if (!simulated && outcome.status == Status::Ok) outcome.status = Status::Screened;
  return held_to_limits(std::move(outcome), study_);
}

std::vector<PointResult> Stages::results() const {
  const std::vector<size_t> simulated = worth_simulating();
  std::vector<PointResult> results;
  for (size_t k = 0; k < points_.size(); ++k) {
    results.push_back({&points_[k], outcome_of_point(k, std::ranges::binary_search(simulated, k))});
  }
  mark_fronts(study_, results);
  return results;
}

}  // namespace quiltsim
