#pragma once

#include "compiler/onnx/operators/common.h"

// What ONNX's quantised operators share with onnxruntime's.

namespace quiltsim {

/// Input k, a scale or zero point, shaped to broadcast to `x`. A list lies along `axis`.
TensorId parameter(Node& node, size_t k, TensorId x, int64_t axis);
/// `x`, the scale in input `scale`, and the zero point in input `zero` if that changes anything.
std::vector<TensorId> coded(Node& node, TensorId x, size_t scale, size_t zero, int axis);
/// Gives each of `extent` positions along `axis` the value of its block.
TensorId spread_blocks(Builder& builder, TensorId blocks, int axis, int64_t block, int64_t extent);

/// `inputs` are the values, the scale, and the zero point if there is one.
TensorId quantised(Node& node, std::vector<TensorId> inputs, DType type,
                   std::optional<DType> precision = {}, bool saturates = true);
/// `inputs` are the codes, the scale, and the zero point if there is one.
TensorId dequantised(Builder& builder, const std::vector<TensorId>& inputs, DType type);
/// Input k in fp32, by the scale and zero point that follow it.
TensorId decoded_input(Node& node, size_t k, int axis);
/// The integers of a bias, which count in the product of two scales, in fp32.
TensorId decoded_bias(Builder& builder, TensorId bias, TensorId left_scale, TensorId right_scale);
/// `x` less the zero point in input `zero`, as int32.
TensorId centred(Node& node, TensorId x, size_t zero, int axis);

}  // namespace quiltsim
