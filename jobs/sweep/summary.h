#pragma once

#include "jobs/sweep/stages.h"

namespace quiltsim {

/// The counts by status, and the head of the Pareto front: of the designs if the study has an
/// objective, and otherwise of each model.
std::string sweep_summary(const Study& study, const StudyResults& results);

}  // namespace quiltsim
