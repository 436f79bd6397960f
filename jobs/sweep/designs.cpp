#include "jobs/sweep/designs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace quiltsim {
namespace {

Score score_of(StudyObjective objective, std::span<const PointResult> models) {
  const auto mean = [&](const char* name) {
    return mix_of(models, [&](const PointResult& one) { return one.outcome.for_a_sample(name); });
  };
  Score score = {.seconds = mean("seconds"), .energy_joules = mean("energy_joules")};
  score.objective = (objective == StudyObjective::Energy ? 1 : score.seconds) *
                    (objective == StudyObjective::Seconds ? 1 : score.energy_joules);
  for (const PointResult& one : models) {
    score.area_mm2 = std::max(score.area_mm2, one.outcome.figures.at("area_mm2"));
  }
  return score;
}

}  // namespace

double mix_of(std::span<const PointResult> models,
              const std::function<double(const PointResult&)>& figure) {
  double weights = 0, mean = 1;
  for (const PointResult& one : models) weights += one.point->model->weight;
  for (const PointResult& one : models)
    mean *= std::pow(figure(one), one.point->model->weight / weights);
  return mean;
}

DesignResult design_result(StudyObjective objective, std::span<const PointResult> models) {
  DesignResult design;
  bool simulated = true;
  for (const auto& [point, outcome, on_front] : models) {
    design.points.push_back(point);
    simulated &= outcome.figures.contains("seconds");
    if (design.status != Status::Ok || outcome.status == Status::Ok) continue;
    design.status = outcome.status;
    if (!outcome.message.empty())
      design.message = fmt::format("{}: {}", point->model->name, outcome.message);
  }
  if (simulated) design.score = score_of(objective, models);
  return design;
}

const DesignResult* best_design(const std::vector<DesignResult>& designs) {
  const auto rank = [](const DesignResult& design) {
    return std::pair(design.score->objective, design.score->area_mm2);
  };
  const DesignResult* best = nullptr;
  for (const DesignResult& design : designs) {
    if (design.status == Status::Ok && (best == nullptr || rank(design) < rank(*best)))
      best = &design;
  }
  return best;
}

}  // namespace quiltsim
