#pragma once

#include "compiler/training/training.h"

namespace quiltsim {

struct ParameterChoice {
  std::vector<Parameter> trained;  ///< Without gradients.
  std::vector<FrozenTensor> frozen;
};

/// Tells a forward graph's float initializers into weights and the constants that exporters store
/// beside them, and then applies the user's patterns.
ParameterChoice choose_parameters(const Graph& graph, const TrainingOptions& options);

}  // namespace quiltsim
