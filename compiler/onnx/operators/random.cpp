#include <numbers>
#include <random>
#include <utility>

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

TensorId batch_number(Node& node) {
  Builder& builder = node.builder;
  ImportState& state = node.state;
  if (!state.options.training && state.options.row_batches <= 1)
    return builder.scalar(DType::I64, 0);
  if (!state.batch_number.valid()) {
    const std::string name = "batch number";
    const Stamp reader = builder.stamp();
    builder.begin(name, "Input");
    const op::Input input{.name = name, .host_type = DType::I64, .supply = Supply::BatchNumber};
    state.batch_number = builder.add(input, {}, {{DType::I64, {}, name}})[0];
    builder.follow(reader);
  }
  return state.batch_number;
}

/// The two arguments of Fn::Random for a tensor of `shape`: a counter for each column, and a seed
/// for each row. Seeds differ between nodes, steps, micro-batches and replicas.
std::vector<TensorId> random_arguments(Node& node, const Shape& shape, double seed) {
  Builder& builder = node.builder;
  std::mt19937_64 random(std::bit_cast<std::uint64_t>(seed) + builder.graph().ops.size());
  const auto start = static_cast<double>(random() >> 12);
  const Shape rows = shape.empty() ? shape : joined(part(shape, 0, shape.size() - 1), {1});
  const int64_t count = element_count(rows);
  const TensorId number = batch_number(node);
  const TensorId seeds = builder.map(
      {builder.reshape(builder.iota(DType::I64, count), rows), number},
      [&](const Vals& v) { return v[0] + (v[1] * static_cast<double>(count) + start); });
  if (shape.empty()) return {builder.scalar(DType::I32, 0), seeds};
  return {builder.iota(index_type(shape.back()), shape.back()), seeds};
}

Val uniform(const Vals& arguments) { return call(Fn::Random, arguments[0], arguments[1]); }

ValueList dropout(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = node.input(0);
  // Opsets 7 to 11 have no way to ask for training.
  const bool drops = node.opset < 7 ? !node.flag("is_test") && node.state.options.training
                                    : node.has(2) && node.real(2) != 0;
  node.any(1);
  const auto seed = static_cast<double>(node.integer("seed", 0));
  const double ratio = drops && node.has(1) ? node.real(1) : node.real("ratio", 0.5);
  const DType mask_type = node.opset < 10 ? node.type(0) : DType::Bool;
  if (!drops || ratio == 0) {
    if (!node.wants(1)) return x;
    return {x, builder.full(mask_type, node.shape(0), 1)};
  }
  require(ratio > 0 && ratio < 1, "the ratio is {}", ratio);
  const TensorId kept = builder.map(random_arguments(node, node.shape(0), seed),
                                    [&](const Vals& v) { return uniform(v) >= ratio; });
  const TensorId y = builder.map({x, kept}, [&](const Vals& v) {
    return select(v[1], v[0] * (1 / (1 - ratio)), v[0].constant(0));
  });
  return {y, builder.cast(kept, mask_type)};
}

using Distribution = Val (*)(const Vals&, Node&);

Val between(const Vals& v, Node& node) {
  const double low = node.real("low", 0);
  return uniform(v) * (node.real("high", 1) - low) + low;
}

/// Box and Muller's transform. The second draw takes the negative counters.
Val normal(const Vals& v, Node& node) {
  const Val radius = call(Fn::Sqrt, call(Fn::Log, 1 - uniform(v)) * -2);
  const Val angle = uniform({call(Fn::Not, v[0]), v[1]}) * (2 * std::numbers::pi);
  return radius * call(Fn::Cos, angle) * node.real("scale", 1) + node.real("mean", 0);
}

Val coin(const Vals& v, Node& /*node*/) { return uniform(v) < v[2].to(DType::F32); }

Lowering draw(Distribution distribution) {
  return [distribution](Node& node) -> ValueList {
    const bool has_model = node.has(0);
    const DType type =
        has_model && !node.has("dtype") ? node.type(0) : type_of_code(node.integer("dtype", 1));
    std::vector<TensorId> inputs = random_arguments(
        node, has_model ? node.shape(0) : node.integers("shape"), node.real("seed", 0));
    if (distribution == coin) inputs.push_back(node.input(0));
    return node.builder.map(inputs, [&](const Vals& v) { return distribution(v, node).to(type); });
  };
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", draw(coin)},
      {"Dropout", dropout, "The ratio and mode are needed at compile time"},
      {"RandomNormal", draw(normal)},
      {"RandomNormalLike", draw(normal)},
      {"RandomUniform", draw(between)},
      {"RandomUniformLike", draw(between)},
  };
}

}  // namespace quiltsim
