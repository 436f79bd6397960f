#pragma once

#include "compiler/plan/schedule.h"

namespace quiltsim {

/// Pins each pass of the graph's pools as the baseline planner would, given the layout that its
/// input has. Make it before views are bound, while accesses still show which axis is which.
PinSource baseline_pool_pins(const Graph& graph, const Machine& machine);

}  // namespace quiltsim
