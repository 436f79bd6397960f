#pragma once

#include "compiler/onnx/model_file.h"

namespace quiltsim {

/// Refuses a model with unsupported operators. It lists them all, and the cut that avoids them.
void require_supported(const ModelFile& model);

}  // namespace quiltsim
