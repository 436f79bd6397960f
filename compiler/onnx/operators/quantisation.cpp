// Each operator is spelt with Quantize and Dequantize. The compiler later fuses the decoding of an
// operand into the product that reads it.

#include "compiler/onnx/operators/quantisation.h"

namespace quiltsim {
namespace {

/// As `parameter`, for the operators that can have one for each block of an axis.
TensorId block_parameter(Node& node, size_t k) {
  Builder& builder = node.builder;
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  if (block == 0) return parameter(node, k, node.input(0), axis);
  const TensorId blocks = node.input_of_rank(k, node.rank(0), node.rank(0));
  return spread_blocks(builder, blocks, node.axis(1), block, node.shape(0)[node.axis(1)]);
}

std::optional<DType> type_attribute(Node& node, std::string_view name) {
  const int64_t code = node.integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(type_of_code(code));
}

/// Whether input k is a zero point that changes anything.
bool shifts(Node& node, size_t k) {
  if (!node.has(k)) return false;
  if (!node.state.constants.is_literal(node.input(k))) return true;
  return std::ranges::any_of(node.value(k).reals(), [](double value) { return value != 0; });
}

/// `steps` is in units of the scale.
Val to_codes(Val steps, std::optional<Val> zero_point, DType type, const Node& node,
             bool saturates = true) {
  if (!is_float(type)) steps = call(Fn::Round, steps);
  if (zero_point) steps = steps + zero_point->to(steps.type());
  if (is_float(type)) return to_small_float(steps, type, saturates, node.opset);
  return clamp(steps, traits(type).lowest, traits(type).largest).to(type);
}

/// A sum's last bit depends on the order of its terms. So after one, a product with the inverse is
/// as right as the slow division.
bool follows_a_sum(Node& node, TensorId x) {
  constexpr int kFarthest = 8;
  for (int steps = 0; steps < kFarthest; ++steps) {
    const Op& op = node.state.constants.producer(x);
    const auto* compute = op.as<op::Compute>();
    if (compute && std::holds_alternative<op::Product>(compute->body)) return true;
    if (op.inputs.empty() || !is_float(node.builder.type(op.inputs[0]))) return false;
    x = op.inputs[0];
  }
  return false;
}

std::vector<TensorId> block_inputs(Node& node) {
  std::vector<TensorId> inputs = {node.input(0), block_parameter(node, 1)};
  if (shifts(node, 2)) inputs.push_back(block_parameter(node, 2));
  return inputs;
}

ValueList quantise(Node& node) {
  const std::optional<DType> asked = type_attribute(node, "output_dtype");
  const DType type = node.has(2) ? node.type(2) : asked.value_or(DType::U8);
  require(asked.value_or(type) == type, "output_dtype is not the zero point's type");
  require(bits_of(type) <= (is_float(type) ? 8 : 32) && type != DType::Bool && type != DType::E8M0,
          "it cannot give {}, only integers and floats of 8 bits or fewer", name_of(type));
  // The division is in the scale's type, unless the node names another.
  std::optional<DType> precision = type_attribute(node, "precision");
  if (!precision && node.opset >= 23 && is_half(node.type(1))) precision = node.type(1);
  return quantised(node, block_inputs(node), type, precision, node.flag("saturate", true));
}

ValueList dequantise(Node& node) {
  const DType scale = is_narrow(node.type(1)) ? DType::F32 : node.type(1);
  return dequantised(node.builder, block_inputs(node),
                     type_attribute(node, "output_dtype").value_or(scale));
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
  return {quantised(node, {node.input(0), scale, zero}, DType::U8), scale, zero};
}

TensorId requantised(Node& node, TensorId y) {
  return quantised(node, coded(node, y, 6, 7, 1), node.type(7));
}

ValueList quantised_conv(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = decoded_input(node, 0, 1);
  const TensorId y = convolve(node, x, decoded_input(node, 3, 0));
  if (!node.has(8)) return requantised(node, y);
  const TensorId counts = along(builder, node.input(8), y, 1);
  const TensorId input_scale = parameter(node, 1, y, 1);
  const TensorId bias = decoded_bias(builder, counts, input_scale, parameter(node, 4, y, 1));
  return requantised(node, builder.map(Fn::Add, {y, bias}));
}

ValueList quantised_matmul(Node& node) {
  const TensorId left = decoded_input(node, 0, -2);
  return requantised(node, numpy_matmul(node.builder, left, decoded_input(node, 3, -1)));
}

ValueList integer_conv(Node& node) {
  const TensorId x = centred(node, node.input(0), 2, 1);
  return convolve(node, x, centred(node, node.input(1), 3, 0));
}

ValueList integer_matmul(Node& node) {
  const TensorId left = centred(node, node.input(0), 2, -2);
  return numpy_matmul(node.builder, left, centred(node, node.input(1), 3, -1));
}

}  // namespace

TensorId parameter(Node& node, size_t k, TensorId x, int64_t axis) {
  Builder& builder = node.builder;
  if (element_count(node.shape(k)) == 1) return builder.reshape(node.input(k), {});
  if (node.rank(k) != 1) return node.input(k);
  return along(builder, node.input(k), x, axis_in(axis, builder.rank(x)));
}

std::vector<TensorId> coded(Node& node, TensorId x, size_t scale, size_t zero, int axis) {
  std::vector<TensorId> inputs = {x, parameter(node, scale, x, axis)};
  if (shifts(node, zero)) inputs.push_back(parameter(node, zero, x, axis));
  return inputs;
}

TensorId spread_blocks(Builder& builder, TensorId blocks, int axis, int64_t block, int64_t extent) {
  return builder.slice(repeat(builder, blocks, axis, block, true), axis, 0, extent);
}

TensorId quantised(Node& node, std::vector<TensorId> inputs, DType type,
                   std::optional<DType> precision, bool saturates) {
  Builder& builder = node.builder;
  const bool inverts = !precision && follows_a_sum(node, inputs[0]);
  if (inverts)
    inputs[1] = builder.map(
        {inputs[1]}, [](const Vals& v) { return (1 / widened(v[0])).to(wide_type(v[0].type())); });
  return builder.map(inputs, [&](const Vals& v) {
    const Val steps = inverts     ? widened(v[0]) * widened(v[1])
                      : precision ? widened(v[0].to(*precision) / v[1].to(*precision))
                                  : widened(v[0]) / widened(v[1]);
    return to_codes(steps, v.size() > 2 ? std::optional(v[2]) : std::nullopt, type, node,
                    saturates);
  });
}

TensorId dequantised(Builder& builder, const std::vector<TensorId>& inputs, DType type) {
  return builder.map(inputs, [&](const Vals& v) {
    const Val steps = v.size() > 2 ? widened(v[0]) - widened(v[2]) : widened(v[0]);
    return (steps * widened(v[1])).to(type);
  });
}

TensorId decoded_input(Node& node, size_t k, int axis) {
  return dequantised(node.builder, coded(node, node.input(k), k + 1, k + 2, axis), DType::F32);
}

TensorId decoded_bias(Builder& builder, TensorId bias, TensorId left_scale, TensorId right_scale) {
  return builder.map({bias, left_scale, right_scale}, [](const Vals& v) {
    return (widened(v[0]) * widened(v[1]) * widened(v[2])).to(DType::F32);
  });
}

TensorId centred(Node& node, TensorId x, size_t zero, int axis) {
  if (!shifts(node, zero)) return node.builder.cast(x, DType::I32);
  return node.builder.map({x, parameter(node, zero, x, axis)},
                          [](const Vals& v) { return v[0].to(DType::I32) - v[1].to(DType::I32); });
}

Operators quantisation_operators() {
  return {
      {"ConvInteger", integer_conv},
      {"DequantizeLinear", marked(Idiom::Dequantisation, dequantise)},
      {"DynamicQuantizeLinear", marked(Idiom::Quantisation, quantise_dynamically)},
      {"MatMulInteger", integer_matmul},
      {"QLinearConv", marked(Idiom::Quantisation, quantised_conv)},
      {"QLinearMatMul", marked(Idiom::Quantisation, quantised_matmul)},
      {"QuantizeLinear", marked(Idiom::Quantisation, quantise)},
  };
}

}  // namespace quiltsim
