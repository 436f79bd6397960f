#pragma once

#include <onnx/onnx_pb.h>

#include "compiler/onnx/model_file.h"

namespace quiltsim {

/// Protobuf's limit on one message.
inline constexpr int64_t kMaxMessageBytes = std::numeric_limits<int32_t>::max();

/// `raw` stands for the message's raw_data if that was left in the model's mapping.
TensorDef read_tensor_def(const onnx::TensorProto& proto, const ModelFile& model,
                          std::optional<std::string_view> raw = {});

}  // namespace quiltsim
