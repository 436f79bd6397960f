#pragma once

#include "simulator/simulate.h"

namespace quiltsim {

CycleSplit total_split(const Timing& timing);

/// The name of the part that takes the most cycles, or "none" if no time passes.
std::string_view bottleneck(const CycleSplit& split);

}  // namespace quiltsim
