#pragma once

#include "compiler/graph/builder.h"
#include "support/reference.h"

namespace quiltsim {
// Keeps its symbols apart from those of the fabric's Network.
inline namespace test_support {

/// Builds small networks with named layers and random weights.
class Network {
 public:
  explicit Network(DType type = DType::F32) : type(type) {}

  TensorId weight(const std::string& name, const Shape& shape) {
    return builder.stored({name, source_of(random_tensor(random, type, shape))}, type, shape);
  }

  TensorId input(const std::string& name, const Shape& shape) {
    feed[name] = random_tensor(random, type, shape);
    return builder.input(name, type, shape);
  }

  TensorId linear(const std::string& name, TensorId x, int64_t width) {
    builder.begin(name, "Gemm");
    const TensorId product =
        builder.matmul(x, weight(name + ".w", {builder.shape(x).back(), width}));
    return named(builder.map(Fn::Add, {product, weight(name + ".b", {width})}));
  }

  TensorId relu(const std::string& name, TensorId x) {
    builder.begin(name, "Relu");
    return named(builder.map({x}, [](const auto& v) { return call(Fn::Max, v[0], 0.0); }));
  }

  /// Over the first of two dimensions, with a running mean.
  TensorId batch_norm(const std::string& name, TensorId x) {
    builder.begin(name, "BatchNormalization");
    const Shape row = {1, builder.shape(x)[1]};
    const TensorId scale = weight(name + ".scale", row);
    const auto results =
        builder.norm({AxisSet::of(0), 1e-5}, x, scale, weight(name + ".bias", row));
    const TensorId running = weight(name + ".mean", row);
    builder.assign(running, builder.map({running, results[1]}, [](const auto& v) {
      return v[0] * 0.9 + v[1].to(v[0].type()) * 0.1;
    }));
    return named(results[0]);
  }

  /// Its seed is a variable that the forward pass advances.
  TensorId dropout(const std::string& name, TensorId x) {
    builder.begin(name, "Dropout");
    const Shape shape = builder.shape(x);
    const TensorId seed = builder.stored({}, DType::I32, {});
    const TensorId counter = builder.reshape(builder.iota(DType::I32, element_count(shape)), shape);
    const TensorId result = builder.map({x, counter, seed}, [](const auto& v) {
      return select(call(Fn::Random, v[1], v[2]) < 0.75, v[0] / 0.75, v[0].constant(0));
    });
    builder.assign(seed, builder.map({seed}, [](const auto& v) { return v[0] + 1; }));
    return named(result);
  }

  /// Residual blocks of linear, norm, Relu and dropout, with three classes and labels for them.
  void classifier(int blocks, int64_t batch = 6, int64_t width = 4) {
    TensorId x = input("x", {batch, width});
    for (int block = 0; block < blocks; ++block) {
      const std::string n = std::to_string(block);
      const TensorId normal = batch_norm("norm" + n, linear("fc" + n, x, width));
      const TensorId branch = dropout("drop" + n, relu("relu" + n, normal));
      builder.begin("add" + n, "Add");
      x = named(builder.map(Fn::Add, {x, branch}));
    }
    builder.output("logits", linear("head", x, 3));
    std::vector<int64_t> labels;
    for (int64_t row = 0; row < batch; ++row) labels.push_back(row % 3);
    feed["labels"] = Tensor::of_integers(DType::I64, {batch}, labels);
  }

  DType type;
  Graph graph;
  Builder builder{graph};
  NamedTensors feed;
  std::mt19937 random{1};

 private:
  TensorId named(TensorId tensor) {
    graph.tensors[tensor].name = builder.origin.name;
    return tensor;
  }
};

}  // namespace test_support
}  // namespace quiltsim
