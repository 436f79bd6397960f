#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

TensorId negative_log_likelihood(Node& node, TensorId log_chances) {
  Builder& builder = node.builder;
  const Shape shape = builder.shape(log_chances);
  const DType type = node.type(0);
  const Shape expected = joined({shape[0]}, part(shape, 2));
  require(node.shape(1) == expected, "the labels have shape {}, not {}", to_string(node.shape(1)),
          to_string(expected));
  const TensorId labels = unsqueeze(builder, node.input(1), 1);
  TensorId counted = builder.full(DType::Bool, builder.shape(labels), 1);
  if (node.has("ignore_index")) {
    const auto ignored = static_cast<double>(node.integer("ignore_index"));
    counted = builder.map({labels}, [&](const Vals& v) {
      return call(Fn::Not, equal(v[0], v[0].constant(ignored)));
    });
  }
  // A negative label would count from the end, so it is moved to where the lookup refuses it.
  const TensorId classes = builder.map({counted, labels}, [&](const Vals& v) {
    const Val label = select(v[1] < 0, v[1] - static_cast<double>(shape[1]), v[1]);
    return select(v[0], label, label.constant(0));
  });
  const TensorId weights =
      node.has(2) ? builder.gather(builder.reshape(node.input(2), {shape[1]}), classes, 0)
                  : builder.scalar(type, 1);
  const TensorId losses =
      builder.map({counted, gather_along(builder, log_chances, classes, 1), weights},
                  [](const Vals& v) { return select(v[0], -v[1] * v[2], v[1].constant(0)); });

  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return builder.reshape(losses, expected);
  const AxisSet all = AxisSet::first(shape.size());
  if (reduction == "sum") return builder.reshape(builder.reduce(Fn::ReduceSum, losses, all), {});
  const TensorId total = builder.reduce({losses, counted, weights}, all, [&](const Vals& v) {
    const Val weight = select(v[1], v[2], v[2].constant(0));
    return (call(Fn::ReduceSum, v[0]) / call(Fn::ReduceSum, weight)).to(type);
  });
  return builder.reshape(total, {});
}

ValueList cross_entropy(Node& node) {
  const TensorId log_chances =
      node.builder.softmax({AxisSet::of(1), true}, node.input_of_rank(0, 2));
  return {negative_log_likelihood(node, log_chances), log_chances};
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss",
       [](Node& node) -> ValueList {
         return negative_log_likelihood(node, node.input_of_rank(0, 2));
       }},
      {"SoftmaxCrossEntropyLoss", cross_entropy},
  };
}

}  // namespace quiltsim
