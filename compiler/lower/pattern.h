#pragma once

#include "compiler/plan/plan.h"
#include "target/program.h"

namespace quiltsim {

/// The vertices of one turn of a plan. `demands` has each read's boxes, or nothing for one that
/// lies in place.
ComputePattern build_pattern(const Plan& plan, const Turn& turn,
                             const std::vector<std::vector<Demand>>& demands);

}  // namespace quiltsim
