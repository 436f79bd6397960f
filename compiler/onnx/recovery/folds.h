#pragma once

#include "compiler/onnx/recovery/graph_edits.h"

namespace quiltsim {

/// Whether an fx node of this name may leave its operand as it is, and so vanish from an export.
bool may_be_identity(std::string_view name);

/// Whether each element of a folded tensor is a different element of its parameter, so that
/// training the one trains the other. `steps` are the fx nodes that were folded, the last included.
bool is_one_to_one(const TensorDef& fold, const std::vector<std::string>& steps);

}  // namespace quiltsim
