#pragma once

#include "compiler/plan/plan.h"
#include "target/program.h"

namespace quiltsim {

/// The vertices of one slab of a plan. `demands` has each read's boxes, or nothing for one that
/// lies in place.
ComputePattern build_pattern(const Plan& plan, const Slab& slab,
                             const std::vector<std::vector<Demand>>& demands);

}  // namespace quiltsim
