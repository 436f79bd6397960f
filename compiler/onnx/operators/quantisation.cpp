#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

Val quantised(Val steps, Val zero_point) {
  const DType type = zero_point.type();
  require(!is_float(type), "the zero point must be an integer");
  const auto limit = [&](double side) {
    return static_cast<double>(scalar_of(type, side).integer);
  };
  const Val shifted = call(Fn::Round, steps) + zero_point.to(steps.type());
  return clamp(shifted, limit(-kInfinity), limit(kInfinity)).to(type);
}

/// Input k, a scale or zero point, shaped to broadcast to `x`. A list lies along `axis`.
TensorId parameter(Node& node, size_t k, TensorId x, int64_t axis) {
  Builder& builder = node.builder;
  if (element_count(node.shape(k)) == 1) return builder.reshape(node.input(k), {});
  if (node.rank(k) != 1) return node.input(k);
  return along(builder, node.input(k), x, axis_in(axis, builder.rank(x)));
}

/// As `parameter`, for the operators that can have one for each block of an axis.
TensorId block_parameter(Node& node, size_t k) {
  Builder& builder = node.builder;
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  if (block == 0) return parameter(node, k, node.input(0), axis);
  const TensorId blocks = node.input_of_rank(k, node.rank(0), node.rank(0));
  return builder.slice(repeat(builder, blocks, node.axis(1), block, true), node.axis(1), 0,
                       node.shape(0)[node.axis(1)]);
}

std::optional<DType> output_type(Node& node) {
  const int64_t code = node.integer("output_dtype", 0);
  return code == 0 ? std::nullopt : std::optional(type_of_code(code));
}

ValueList quantise(Node& node) {
  node.ignore("saturate");  // Applies only to 8-bit floats.
  const DType type = output_type(node).value_or(DType::U8);
  const TensorId zero = node.has(2) ? block_parameter(node, 2) : node.builder.scalar(type, 0);
  return node.builder.map({node.input(0), block_parameter(node, 1), zero}, [](const Vals& v) {
    return quantised(widened(v[0]) / widened(v[1]), v[2]);
  });
}

ValueList dequantise(Node& node) {
  const DType type = output_type(node).value_or(node.type(1));
  const TensorId zero = node.has(2) ? block_parameter(node, 2) : node.input_or(2, 0);
  return node.builder.map({node.input(0), block_parameter(node, 1), zero}, [&](const Vals& v) {
    return ((widened(v[0]) - widened(v[2])) * widened(v[1])).to(type);
  });
}

ValueList quantise_dynamically(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = flatten(builder, node.input(0));
  const auto extreme = [&](Fn fn) {
    return builder.reshape(builder.reduce(fn, x, AxisSet::of(0)), {});
  };
  const TensorId least = extreme(Fn::ReduceMin);
  const TensorId scale = builder.map({least, extreme(Fn::ReduceMax)}, [](const Vals& v) {
    const Val range = call(Fn::Max, v[1], 0.0) - call(Fn::Min, v[0], 0.0);
    return select(range > 0, range / 255, range.constant(1));
  });
  const TensorId zero = builder.map({least, scale}, [](const Vals& v) {
    return clamp(call(Fn::Round, -v[0] / v[1]), 0, 255).to(DType::U8);
  });
  const TensorId y = builder.map({node.input(0), scale, zero},
                                 [](const Vals& v) { return quantised(v[0] / v[1], v[2]); });
  return {y, scale, zero};
}

/// Input k less the zero point in input `zero`, as int32.
TensorId centred(Node& node, size_t k, size_t zero, int axis) {
  const TensorId x = node.input(k);
  if (!node.has(zero)) return node.builder.cast(x, DType::I32);
  return node.builder.map({x, parameter(node, zero, x, axis)},
                          [](const Vals& v) { return v[0].to(DType::I32) - v[1].to(DType::I32); });
}

/// Takes int32 sums to the output's scale. The operands' scales lie along these axes of the sums.
TensorId requantised(Node& node, TensorId sums, int left_axis, int right_axis) {
  const auto single = [&](size_t k) { return node.builder.reshape(node.input(k), {}); };
  return node.builder.map({sums, parameter(node, 1, sums, left_axis),
                           parameter(node, 4, sums, right_axis), single(6), single(7)},
                          [](const Vals& v) {
                            const Val factor = widened(v[1]) * widened(v[2]) / widened(v[3]);
                            return quantised(widened(v[0]) * factor, v[4]);
                          });
}

TensorId integer_matmul(Node& node, size_t right, size_t right_zero) {
  const TensorId left = centred(node, 0, 2, -2);
  return numpy_matmul(node.builder, left, centred(node, right, right_zero, -1));
}

TensorId integer_conv(Node& node, size_t weights, size_t weights_zero) {
  const TensorId x = centred(node, 0, 2, 1);
  return convolve(node, x, centred(node, weights, weights_zero, 0));
}

ValueList quantised_conv(Node& node) {
  TensorId sums = integer_conv(node, 3, 5);
  if (node.has(8)) {
    sums = node.builder.map(Fn::Add, {sums, along(node.builder, node.input(8), sums, 1)});
  }
  return requantised(node, sums, 1, 1);
}

}  // namespace

Operators quantisation_operators() {
  constexpr std::string_view kNote = "Runs as int32 arithmetic, not on the matrix unit";
  return {
      {"ConvInteger", [](Node& node) -> ValueList { return integer_conv(node, 1, 3); }, kNote},
      {"DequantizeLinear", dequantise},
      {"DynamicQuantizeLinear", quantise_dynamically},
      {"MatMulInteger", [](Node& node) -> ValueList { return integer_matmul(node, 1, 3); }, kNote},
      {"QLinearConv", quantised_conv, kNote},
      {"QLinearMatMul",
       [](Node& node) -> ValueList {
         return requantised(node, integer_matmul(node, 3, 5), -2, -1);
       },
       kNote},
      {"QuantizeLinear", quantise},
  };
}

}  // namespace quiltsim
