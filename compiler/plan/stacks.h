#pragma once

#include "compiler/plan/schedule.h"

namespace quiltsim {

/// The op that parts a tensor into slabs is planned before the layout of their stack is known. This
/// plans it again for that layout, wherever the two steps then cost less.
void align_partings(Schedule& schedule, Planner& planner, const ChoiceOptions& options,
                    std::span<const size_t> fillings);

}  // namespace quiltsim
