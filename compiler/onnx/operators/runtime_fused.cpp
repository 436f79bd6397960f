// The operators that onnxruntime's optimiser fuses. Each becomes the ops of the nodes that it
// replaced, and the compiler fuses them again.

#include "compiler/onnx/layers/activations.h"
#include "compiler/onnx/layers/transformer.h"
#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

constexpr double kEpsilon = 1e-12;

/// Adds input k, if the node has it.
TensorId plus_input(Node& node, TensorId x, size_t k) {
  return node.has(k) ? node.builder.map(Fn::Add, {x, node.input(k)}) : x;
}

TensorId activated(Builder& builder, TensorId x, const Activation& activation) {
  return builder.map({x}, [&](const Vals& v) { return activation(v[0]); });
}

ValueList fused_conv(Node& node) {
  const TensorId y = plus_input(node, node.as("Conv", {node.any(0), node.any(1), node.any(2)}), 3);
  if (!node.has("activation")) return y;
  Activation activation(node.get<std::string>("activation"));
  const auto values = node.get<std::vector<double>>("activation_params", std::vector<double>());
  for (size_t k = 0; k < std::min(values.size(), activation.parameter_count()); ++k)
    activation.parameter(k) = values[k];
  return activated(node.builder, y, activation);
}

ValueList fused_gemm(Node& node) {
  const TensorId y = node.as("Gemm", {node.any(0), node.any(1), node.any(2)});
  if (!node.has("activation")) return y;
  const auto name = node.get<std::string>("activation");
  Activation activation(name);
  const std::array keys = {"activation_alpha",
                           name == "Selu" ? "activation_gamma" : "activation_beta"};
  for (size_t k = 0; k < activation.parameter_count(); ++k) {
    if (node.has(keys[k])) activation.parameter(k) = node.real(keys[k], 0);
  }
  return activated(node.builder, y, activation);
}

ValueList fused_matmul(Node& node) {
  Builder& builder = node.builder;
  const auto operand = [&](size_t k, std::string_view batch, std::string_view matrix) {
    TensorId x = node.input(k);
    if (node.flag(batch)) x = move_axis(builder, node.input_of_rank(k, 3), 0, -2);
    return node.flag(matrix) && node.rank(k) > 1 ? move_axis(builder, x, -1, -2) : x;
  };
  const TensorId left = operand(0, "transBatchA", "transA");
  const TensorId y = numpy_matmul(builder, left, operand(1, "transBatchB", "transB"));
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? y : builder.map({y}, [&](const Vals& v) { return v[0] * alpha; });
}

Lowering biased_gelu(bool by_tanh) {
  return [by_tanh](Node& node) -> ValueList {
    return node.builder.map({plus_input(node, node.input(0), 1)},
                            [&](const Vals& v) { return gelu(v[0], by_tanh); });
  };
}

ValueList matmul_gelu(Node& node) {
  const TensorId product = node.as("MatMul", {node.any(0), node.any(1)});
  return node.as("com.microsoft.FastGelu", {product, node.any(2)});
}

ValueList quick_gelu(Node& node) {
  return node.builder.map({node.input(0)},
                          [&](const Vals& v) { return swish(v[0], node.real("alpha", 1.702)); });
}

ValueList bias_split_gelu(Node& node) {
  const int last = node.builder.rank(node.input_of_rank(0, 1)) - 1;
  const TensorId x = plus_input(node, node.input(0), 1);
  return node.builder.map(split(node.builder, x, last, Shape(2, node.shape(0)[last] / 2)),
                          [](const Vals& v) { return v[0] * gelu(v[1], false); });
}

/// A layer norm over the last axis, with the scale in input k and any bias in the next.
std::vector<TensorId> layer_norm(Node& node, TensorId x, size_t k) {
  Builder& builder = node.builder;
  require(element_count(builder.shape(x)) > 0, "the input is empty");
  const TensorId bias = node.has(k + 1) ? node.input(k + 1) : builder.scalar(builder.type(x), 0);
  return builder.norm({AxisSet::of(builder.rank(x) - 1), node.real("epsilon", kEpsilon)}, x,
                      node.input(k), bias);
}

Lowering skip_norm(bool centred) {
  return [centred](Node& node) -> ValueList {
    Builder& builder = node.builder;
    const double epsilon = node.real("epsilon", kEpsilon);
    const TensorId biased = plus_input(node, node.input_of_rank(0, 1), centred ? 4 : 3);
    const TensorId sum = builder.map(Fn::Add, {biased, node.input(1)});
    const auto results =
        centred ? layer_norm(node, sum, 2)
                : rms_norm(builder, sum, node.input(2), builder.rank(sum) - 1, epsilon);
    return {results[0], results[1], inverse_deviation(builder, results[2], epsilon), sum};
  };
}

ValueList simplified_norm(Node& node) {
  Builder& builder = node.builder;
  node.ignore("stash_type");  // Statistics are always fp32.
  const double epsilon = node.real("epsilon", 1e-5);
  const auto results = rms_norm(builder, node.input(0), node.input(1), node.axis(-1), epsilon);
  return {builder.cast(results[0], node.type(1)), inverse_deviation(builder, results[2], epsilon)};
}

ValueList embedding_norm(Node& node) {
  Builder& builder = node.builder;
  const Shape shape = builder.shape(node.input_of_rank(0, 2, 2));
  const auto rows = [&](size_t table, size_t indices) {
    return builder.gather(node.input_of_rank(table, 2, 2), node.input(indices), 0);
  };
  const TensorId words = rows(2, 0);
  TensorId sum = builder.map(
      Fn::Add, {words, node.has(8) ? rows(3, 8)
                                   : builder.slice(node.input_of_rank(3, 2, 2), 0, 0, shape[1])});
  if (node.has(1)) sum = builder.map(Fn::Add, {sum, rows(4, 1)});
  node.ignore("mask_index_type");  // It only tells shape inference whether the output exists.
  TensorId lengths = builder.full(DType::I32, {shape[0]}, 0);
  if (node.has(7)) {
    lengths = builder.reduce({node.input_of_rank(7, 2, 2)}, AxisSet::of(1), [](const Vals& v) {
      return call(Fn::ReduceSum, equal(v[0], v[0].constant(1)).to(DType::I32));
    });
  }
  return {layer_norm(node, sum, 5)[0], flatten(builder, lengths), sum};
}

}  // namespace

Operators runtime_fused_operators() {
  return {
      {"com.microsoft.BiasGelu", biased_gelu(false)},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu},
      {"com.microsoft.EmbedLayerNormalization", embedding_norm},
      {"com.microsoft.FastGelu", biased_gelu(true)},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", biased_gelu(false)},
      {"com.microsoft.GemmFastGelu", matmul_gelu},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.SkipLayerNormalization", skip_norm(true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_norm(false)},
      {"SimplifiedLayerNormalization", simplified_norm, "onnxruntime writes it in ONNX's domain"},
  };
}

}  // namespace quiltsim
