#pragma once

#include "compiler/training/training.h"

namespace quiltsim {

struct ParameterChoice {
  std::vector<Parameter> trained;  ///< Without gradients.
  std::vector<TensorNote> frozen;
  std::vector<TensorNote> guesses;
};

/// Tells a forward graph's float initializers into weights and the constants that exporters store
/// beside them, by the export's record or else by rules of thumb, and then applies the user's
/// patterns. A parameter that turns out to be a mask when its weight file is read is refused then.
ParameterChoice choose_parameters(Graph& graph, const TrainingOptions& options);

}  // namespace quiltsim
