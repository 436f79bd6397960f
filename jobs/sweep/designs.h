#pragma once

#include <functional>
#include <span>

#include "jobs/sweep/outcome.h"
#include "jobs/sweep/points.h"

namespace quiltsim {

struct PointResult {
  const Point* point = nullptr;
  Outcome outcome;
  bool on_front = false;
};

/// A design's figures over the mix of models.
struct Score {
  double objective = 0;
  double seconds = 0;        ///< For a sample, as a weighted geometric mean.
  double energy_joules = 0;  ///< Likewise.
  double area_mm2 = 0;       ///< The largest that a model's machine has.
};

struct DesignResult {
  std::vector<const Point*> points;  ///< One for each model.
  Status status = Status::Ok;        ///< Of the first model that is not ok.
  std::string message;
  std::optional<Score> score;  ///< If every model was simulated.
  bool on_front = false;
};

/// The weighted geometric mean of a figure over one point of each model.
double mix_of(std::span<const PointResult> models,
              const std::function<double(const PointResult&)>& figure);

DesignResult design_result(StudyObjective objective, std::span<const PointResult> models);

/// Among those that are ok; null if none is.
const DesignResult* best_design(const std::vector<DesignResult>& designs);

}  // namespace quiltsim
