#pragma once

#include "jobs/calibrate/fit_costs.h"
#include "jobs/calibrate/fit_machine.h"
#include "jobs/settings/invocation.h"

namespace quiltsim {

// The pages of fitted against measured. For the planner's costs, the simulator does the measuring.

std::string to_html(const MachineFit& fit, const Invocation& invocation);
std::string to_html(const CostFit& fit, const CostSamples& samples, const Invocation& invocation);

}  // namespace quiltsim
