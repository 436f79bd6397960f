#pragma once

#include "compiler/plan/plan.h"

namespace quiltsim {

/// How a plan of `row` cuts its space, for reports. The row holds the splits of its earlier steps.
Split split_of(const Plan& plan, const Row& row);

}  // namespace quiltsim
