#pragma once

#include "compiler/onnx/model_file.h"

namespace quiltsim {

/// The user's axes, and then those of the inputs and outputs whose symbol is named like a batch.
BatchAxes declared_batch_axes(const GraphDef& model, BatchAxes asked);

/// Sets the batch axis of each Input and Output: as declared, or else as the graph's use of the
/// axes shows. If that leaves it open, takes axis 0 and returns the name of the input.
std::optional<std::string> assign_batch_axes(Graph& graph, const BatchAxes& declared);

}  // namespace quiltsim
