#pragma once

#include "compiler/onnx/import.h"

namespace quiltsim {

/// The shape of each input that the host must feed: all but those left to their defaults. Binds
/// symbolic dimensions, and refuses given tensors that do not suit their inputs. Batches lie along
/// axis 0, except as `options` says.
std::map<std::string, Shape> input_shapes(const std::vector<ModelInput>& inputs,
                                          const ImportOptions& options);

/// Whether the inputs' shapes depend on batch axes that `options` does not give.
bool shapes_need_batch_axes(const std::vector<ModelInput>& inputs, const ImportOptions& options);

}  // namespace quiltsim
