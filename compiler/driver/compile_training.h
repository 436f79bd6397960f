#pragma once

#include "compiler/driver/compile.h"
#include "compiler/recompute/modes.h"

namespace quiltsim {

/// Chooses what to recompute, and compiles the step. If Auto cannot meet the memory budget, the
/// leanest program that it found comes back.
Program compile_training(TrainingGraph training, const Machine& machine, CompileOptions options,
                         const RecomputeOptions& recompute);

}  // namespace quiltsim
