#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// Appends Compute ops that give the outputs of a Norm, Softmax or Concat on `inputs`. Returns
/// nothing for any other op.
std::vector<TensorId> expand(Builder& builder, const OpBody& body,
                             const std::vector<TensorId>& inputs);

}  // namespace quiltsim
