#pragma once

#include "compiler/training/loss_scale.h"

namespace quiltsim {

/// Throws InputError for settings that torch.optim would refuse.
void check(const Optimizer& optimizer);

/// Appends one op for each parameter that gives its next value and state, and assigns them.
void grow_updates(Graph& graph, const std::vector<Parameter>& parameters,
                  const Optimizer& optimizer, const LossScale& scale);

}  // namespace quiltsim
