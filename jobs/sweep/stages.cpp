#include "jobs/sweep/stages.h"

#include <algorithm>
#include <set>
#include <utility>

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

bool is_eligible(const Point& point, const Study& study) {
  return held_to_limits(outcome_on_paper(point), study).status == Status::Ok;
}

/// With `fill`, all points have the same area to spend. What one leaves over is no merit.
double area_spent(const Study& study, double area) {
  return study.fill.empty() ? area : study.limits.at("area_mm2");
}

template <typename Result, typename CostsOf>
void mark_front(const std::vector<Result*>& rivals, const CostsOf& costs_of) {
  std::vector<Costs> costs;
  for (const Result* rival : rivals) costs.push_back(costs_of(*rival));
  const std::vector<bool> front = pareto_front(costs);
  for (size_t k = 0; k < rivals.size(); ++k) rivals[k]->on_front = front[k];
}

/// Models do not compete. Time and energy are for one sample, since a batch size can be varied.
void mark_fronts(const Study& study, StudyResults& results) {
  std::map<const StudyModel*, std::vector<PointResult*>> finished;
  for (PointResult& result : results.points) {
    if (result.outcome.status == Status::Ok) finished[result.point->model].push_back(&result);
  }
  for (const auto& [model, rows] : finished) {
    mark_front(rows, [&](const PointResult& row) -> Costs {
      return {row.outcome.for_a_sample("seconds"), row.outcome.for_a_sample("energy_joules"),
              area_spent(study, row.outcome.figures.at("area_mm2"))};
    });
  }
  std::vector<DesignResult*> designs;
  for (DesignResult& design : results.designs) {
    if (design.status == Status::Ok) designs.push_back(&design);
  }
  mark_front(designs, [&](const DesignResult& design) -> Costs {
    const Score& score = *design.score;
    return {score.seconds, score.energy_joules, area_spent(study, score.area_mm2)};
  });
}

Estimate estimate_of(const Study& study, std::span<const PointResult> plans) {
  Estimate estimate = {.time = mix_of(plans, [](const PointResult& plan) {
                         return plan.outcome.for_a_sample("estimated_cycles") /
                                plan.point->machine->clock_hz;
                       })};
  for (const PointResult& plan : plans) {
    estimate.area = std::max(estimate.area, area_spent(study, plan.outcome.figures.at("area_mm2")));
  }
  return estimate;
}

}  // namespace

Stages::Stages(Study study, const std::filesystem::path& folder,
               const std::filesystem::path& command, bool retry)
    : study_(std::move(study)),
      store_(folder / "points"),
      retry_(retry),
      fingerprints_(command),
      maker_(study_) {
  if (!study_.search) {
    add(listed_designs(study_));
    return;
  }
  search_.emplace(search_space(study_), *study_.search, [this](const Design& design) {
    return std::ranges::all_of(study_.models, [&](const StudyModel& model) {
      return is_eligible(maker_.point(model, design), study_);
    });
  });
  require(search_further(), "the search found no design with a valid machine within the limits");
}

void Stages::add(Point point, bool within_limits) {
  const size_t place = points_.size();
  const Point& added = points_.emplace_back(std::move(point));
  if (!added.machine || !within_limits) return;
  prints_[place] = fingerprints_.of(added, *added.machine);
  if (!retry_) return;
  for (const bool plan_only : {true, false}) {
    const std::string key = run_of(place, plan_only).key();
    const std::optional<Outcome> outcome = store_.find(key);
    if (outcome && outcome->status == Status::Error) store_.forget(key);
  }
}

void Stages::add(const std::vector<Design>& designs) {
  for (const Design& design : designs) {
    designs_.push_back(design);
    for (const StudyModel& model : study_.models) {
      const Point point = maker_.point(model, design);
      add(point, is_eligible(point, study_));
    }
  }
}

bool Stages::search_further() {
  std::vector<Trial> trials;
  for (const DesignResult& result : design_results(point_results())) {
    Trial& trial = trials.emplace_back(Trial{designs_[trials.size()]});
    // A machine whose coefficients are all zero takes no energy.
    if (result.score) trial.objective = std::max(result.score->objective, 1e-300);
    trial.ok = result.status == Status::Ok;
  }
  const std::vector<Design> round = search_->next_round(trials);
  add(round);
  return !round.empty();
}

void Stages::raise_resources() {
  const std::vector<DesignResult> designs = design_results(point_results());
  const DesignResult* best = best_design(designs);
  increases_.emplace();
  if (best == nullptr) return;
  const Study::Sensitivity& settings = *study_.sensitivity;
  for (const Increase& increase : increases_of(*best->points[0]->machine, settings)) {
    increases_->push_back(increase);
    for (const Point* point : best->points) {
      // A model may have a machine of its own, which grows from its own value.
      const auto own = increases_of(*point->machine, {settings.step, {increase.key}});
      if (own.empty()) {
        add(*point, true);
        continue;
      }
      raised_.push_back(
          make_setting(Command::Run, increase.key, {fmt::format("{}", own[0].to)}, {}));
      add(point->with(raised_.back()), true);
    }
  }
}

bool Stages::advance() {
  if (increases_) return false;
  if (search_ && search_further()) return true;
  search_.reset();
  if (study_.sensitivity) raise_resources();
  return increases_.has_value();
}

PointRun Stages::run_of(size_t point, bool plan_only) const {
  return {&points_[point], prints_.at(point), plan_only};
}

Outcome Stages::saved_outcome(size_t point, bool plan_only) const {
  const std::optional<Outcome> outcome = store_.find(run_of(point, plan_only).key());
  require(outcome.has_value(), "a saved point has vanished; is another sweep using the folder?");
  return *outcome;
}

Stages::Places Stages::runnable(size_t first, size_t end) const {
  Places places;
  for (size_t k = first; k < end; ++k) {
    if (prints_.contains(k)) places.push_back(k);
  }
  return places;
}

std::vector<PointRun> Stages::unfinished(const Places& points, bool plan_only) const {
  std::vector<PointRun> runs;
  std::set<std::string> seen;
  for (const size_t point : points) {
    PointRun run = run_of(point, plan_only);
    run.place = seen.size();
    if (seen.insert(run.key()).second && !store_.find(run.key())) runs.push_back(std::move(run));
  }
  return runs;
}

Stages::Places Stages::worth_simulating() const {
  if (!study_.screen_margin) return runnable(0, design_points());
  // With an objective whole designs compete, and otherwise each model's points.
  const size_t models = study_.models.size();
  const size_t together = study_.objective ? models : 1;
  Places chosen;
  for (size_t model = 0; model < models; model += together) {
    Places firsts;
    std::vector<Estimate> estimates;
    for (size_t first = model; first < design_points(); first += models) {
      std::vector<PointResult> plans;
      for (const size_t k : runnable(first, first + together)) {
        const std::optional<Outcome> plan = store_.find(run_of(k, true).key());
        if (plan && plan->status == Status::Ok) plans.push_back({&points_[k], *plan});
      }
      if (plans.size() < together) continue;
      firsts.push_back(first);
      estimates.push_back(estimate_of(study_, plans));
    }
    const std::vector<bool> marks = promising(estimates, *study_.screen_margin);
    for (size_t k = 0; k < marks.size() * together; ++k) {
      if (marks[k / together]) chosen.push_back(firsts[k / together] + k % together);
    }
  }
  std::ranges::sort(chosen);
  return chosen;
}

std::vector<PointRun> Stages::pending() {
  std::vector<PointRun> runs;
  if (study_.screen_margin) runs = unfinished(runnable(0, design_points()), true);
  if (runs.empty()) runs = unfinished(worth_simulating(), false);
  while (runs.empty()) {
    const size_t first = increases_ ? design_points() : points_.size();
    const bool advanced = advance();
    runs = unfinished(runnable(first, points_.size()), false);
    if (!advanced) break;
  }
  return runs;
}

std::vector<PointRun> Stages::screened_share(Part part) const {
  const auto others = [&](size_t point) {
    return Part::holding(point / study_.models.size(), part.count).number != part.number;
  };
  Places own = runnable(0, design_points());
  std::erase_if(own, others);
  if (std::vector<PointRun> plans = unfinished(own, true); !plans.empty()) return plans;
  own = worth_simulating();
  std::erase_if(own, others);
  return unfinished(own, false);
}

void Stages::save(const PointRun& run, const Outcome& outcome) {
  require(fingerprints_.of(*run.point, run.point->reload_machine()) == run.fingerprint,
          "a file of the study changed while it ran; run the sweep again");
  store_.save(run.key(), outcome);
}

std::vector<PointResult> Stages::point_results() const {
  const Places chosen = worth_simulating();
  std::vector<PointResult> results;
  for (size_t k = 0; k < points_.size(); ++k) {
    // An increase is not held to the limits: what it costs is the question.
    const bool is_increase = k >= design_points();
    Outcome outcome = outcome_on_paper(points_[k]);
    if (prints_.contains(k)) {
      const bool simulated = is_increase || std::ranges::binary_search(chosen, k);
      Outcome paper = std::exchange(outcome, saved_outcome(k, !simulated));
      outcome.figures.merge(paper.figures);
      if (!simulated && outcome.status == Status::Ok) outcome.status = Status::Screened;
    }
    results.push_back({&points_[k], is_increase ? outcome : held_to_limits(outcome, study_)});
  }
  return results;
}

std::vector<DesignResult> Stages::design_results(std::span<const PointResult> points) const {
  const size_t models = study_.models.size();
  std::vector<DesignResult> designs;
  for (size_t first = 0; study_.objective && first < points.size(); first += models) {
    designs.push_back(design_result(*study_.objective, points.subspan(first, models)));
  }
  return designs;
}

StudyResults Stages::results() const {
  StudyResults results = {point_results()};
  std::vector<DesignResult> raised =
      design_results(std::span(results.points).subspan(design_points()));
  results.points.resize(design_points());
  results.designs = design_results(results.points);
  std::ranges::stable_sort(results.points, {},
                           [](const PointResult& row) { return row.point->model; });
  mark_fronts(study_, results);
  for (size_t k = 0; k < raised.size(); ++k) {
    results.effects.push_back(effect_of((*increases_)[k], study_.sensitivity->step,
                                        *best_design(results.designs), std::move(raised[k])));
  }
  return results;
}

}  // namespace quiltsim
