#pragma once

#include "compiler/training/loss_scale.h"

namespace quiltsim {

/// Adds the loss and its first gradients to `training.graph`, and fills in the objectives, labels
/// and classes. Returns the gradients of the model's outputs, times the loss scale.
std::vector<Seed> grow_loss(TrainingGraph& training, const TrainingOptions& options,
                            const LossScale& scale);

}  // namespace quiltsim
