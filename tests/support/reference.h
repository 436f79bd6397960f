#pragma once

#include <algorithm>
#include <map>
#include <random>

#include "compiler/graph/evaluate.h"

namespace quiltsim {

using NamedTensors = std::map<std::string, Tensor>;

/// What the host gives an input in the batch of this number.
inline Tensor fed(const std::string& name, Supply supply, const NamedTensors& feed,
                  int64_t number = 0) {
  if (supply == Supply::User) return feed.at(name);
  if (supply == Supply::BatchNumber) return Tensor::of_integers(DType::I64, {}, {number});
  const auto counted =
      std::ranges::count_if(feed.at("labels").reals(), [](double x) { return x >= 0; });
  return Tensor::of_reals(DType::F64, {}, {1 / static_cast<double>(counted)});
}

/// Runs a graph on whole tensors, with no tiles. Variables keep their values between calls.
class Reference {
 public:
  explicit Reference(Graph graph) : graph_(std::move(graph)), values_(graph_.tensors.size()) {
    verify(graph_);
    for (const Op& op : graph_.ops) {
      if (op.as<op::Stored>()) values_[op.outputs[0]] = evaluate(graph_, op, {})[0];
    }
  }

  NamedTensors step(const NamedTensors& feed) {
    NamedTensors results;
    for (const Op& op : graph_.ops) {
      std::vector<Tensor> inputs;
      for (const TensorId input : op.inputs) inputs.push_back(values_[input]);
      if (const auto* input = op.as<op::Input>()) {
        Tensor given = encode(fed(input->name, input->supply, feed, steps_), input->encoding);
        if (input->quantised)
          given = input->quantised->of(convert(given, input->quantised->values));
        values_[op.outputs[0]] = convert(given, graph_.type(op.outputs[0]));
      } else if (const auto* output = op.as<op::Output>()) {
        results[output->name] = convert(inputs[0], output->host_type);
      } else if (op.as<op::Assign>()) {
        values_[op.inputs[0]] = inputs[1];
      } else if (!op.as<op::Stored>()) {
        std::vector<Tensor> outputs = evaluate(graph_, op, inputs);
        for (size_t k = 0; k < outputs.size(); ++k) values_[op.outputs[k]] = std::move(outputs[k]);
      }
    }
    ++steps_;
    return results;
  }

 private:
  int64_t steps_ = 0;
  Graph graph_;
  Table<TensorId, Tensor> values_;
};

/// Uniform in [-1, 1).
inline Tensor random_tensor(std::mt19937& random, DType type, const Shape& shape) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = std::uniform_real_distribution<>(-1, 1)(random);
  return Tensor::of_reals(type, shape, values);
}

}  // namespace quiltsim
