#pragma once

#include "compiler/lower/addresses.h"

namespace quiltsim {

/// The planner's estimate of one step.
Features step_features(const draft::Step& step, const Schedule& schedule, const Machine& machine);

/// Writes a draft that has its addresses as a program.
Program emit(const Draft& draft, AddressMap map, const Schedule& schedule, const Machine& machine,
             const CostModel& model);

}  // namespace quiltsim
