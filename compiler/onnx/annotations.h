#pragma once

#include <string_view>

namespace quiltsim {

/// Whether no version of ONNX defines this attribute for this operator of its own.
bool is_annotation(std::string_view kind, std::string_view attribute);

}  // namespace quiltsim
