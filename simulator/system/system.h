#pragma once

#include "simulator/simulate.h"

namespace quiltsim {

/// Builds the SystemC model of the machine, and times a checked program on it.
Timing run_system(const Program& program, const Machine& machine, const SimulateOptions& options);

}  // namespace quiltsim
