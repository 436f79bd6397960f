#pragma once

#include "simulator/program_check.h"
#include "simulator/simulate.h"

namespace quiltsim {

/// Computes values and checks memory, as the options ask, one step after another. Values do not
/// depend on time, so this is apart from the SystemC model.
Values execute(const Program& program, const ProgramNeeds& needs, const SimulateOptions& options,
               const StreamTensors& inputs);

}  // namespace quiltsim
