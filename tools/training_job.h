#pragma once

#include "compiler/recompute/modes.h"
#include "tools/job.h"

namespace quiltsim {

/// What `train` adds to a job.
struct TrainingSettings {
  TrainingOptions training;
  RecomputeOptions recompute;
};

struct PreparedTraining {
  Results results;
  StreamTensors inputs;  ///< Every batch of every input. Empty for a timing-only run.
  std::map<std::string, Shape> variable_shapes;  ///< Of the initializers that the steps change.
};

/// Compiles the model's training step. The program may not fit the machine.
PreparedTraining prepare_training(const Job& job, const TrainingSettings& settings,
                                  const OnnxModel& model);

/// The weights and running statistics after a run with values. Master weights take precedence.
NamedTensors trained_tensors(const PreparedTraining& prepared);

}  // namespace quiltsim
