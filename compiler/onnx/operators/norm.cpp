#include "compiler/onnx/layers/transformer.h"
#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

double epsilon_of(Node& node) { return node.real("epsilon", 1e-5); }

std::vector<TensorId> normalise(Node& node, TensorId x, TensorId scale, TensorId bias,
                                AxisSet axes) {
  require(element_count(node.shape(0)) > 0, "the input is empty");
  node.ignore("stash_type");  // Statistics are always fp32.
  return node.builder.norm({axes, epsilon_of(node)}, x, scale, bias);
}

TensorId per_channel(Node& node, size_t k) {
  return along(node.builder, node.input(k), node.input_of_rank(0, 2), 1);
}

ValueList layer_norm(Node& node) {
  const auto results = normalise(node, node.input(0), node.input(1), node.input_or(2, 0),
                                 axes_from(node.axis(-1), node.rank(0)));
  if (!node.wants(2)) return {results[0], results[1]};
  return {results[0], results[1], inverse_deviation(node.builder, results[2], epsilon_of(node))};
}

ValueList root_mean_square_norm(Node& node) {
  node.ignore("stash_type");  // Statistics are always fp32.
  const auto results =
      rms_norm(node.builder, node.input(0), node.input(1), node.axis(-1), epsilon_of(node));
  return node.builder.cast(results[0], node.type(1));
}

ValueList instance_norm(Node& node) {
  const TensorId scale = per_channel(node, 1);
  return normalise(node, node.input_of_rank(0, 3), scale, per_channel(node, 2),
                   axes_from(2, node.rank(0)))[0];
}

ValueList group_norm(Node& node) {
  Builder& builder = node.builder;
  const Shape shape = builder.shape(node.input_of_rank(0, 2));
  const int64_t groups = node.integer("num_groups");
  require(groups > 0 && shape[1] % groups == 0, "{} channels do not divide into {} groups",
          shape[1], groups);
  const Shape grouped = joined({shape[0], groups, shape[1] / groups}, part(shape, 2));
  // Opset 18 has a scale for each group, and opset 21 for each channel.
  Shape affine(shape.size(), 1);
  affine[0] = groups;
  if (node.opset >= 21) affine[1] = shape[1] / groups;
  const TensorId x = builder.reshape(node.input(0), grouped);
  const TensorId scale = builder.reshape(node.input(1), affine);
  const TensorId bias = builder.reshape(node.input(2), affine);
  return builder.reshape(normalise(node, x, scale, bias, axes_from(2, grouped.size()))[0], shape);
}

/// Blends a batch's statistic into the running one of input k, which training then stores.
TensorId run_on(Node& node, size_t k, TensorId statistic, double momentum) {
  Builder& builder = node.builder;
  const TensorId variable = node.input(k);
  auto& updates = node.state.updates;
  // A layer that the model calls twice updates its statistics twice.
  const TensorId old = updates.contains(variable) ? updates.at(variable).first : variable;
  const TensorId blend =
      builder.map({old, builder.reshape(statistic, node.shape(k))}, [&](const Vals& v) {
        return (v[0].to(v[1].type()) * momentum + v[1] * (1 - momentum)).to(v[0].type());
      });
  const auto* stored = node.state.constants.producer(variable).as<op::Stored>();
  if (node.state.options.training && stored && !stored->name.empty()) {
    updates[variable] = {blend, builder.stamp()};
  }
  return blend;
}

ValueList batch_norm(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = node.input_of_rank(0, 2);
  const double momentum = node.real("momentum", 0.9);
  if (node.opset < 7) node.ignore("is_test");  // The outputs tell the mode.
  for (const size_t k : {3, 4}) {
    node.state.statistics.push_back(builder.graph().tensors[node.input(k)].name);
  }
  // In inference, spatial=0 changes nothing while the statistics are per channel.
  const bool spatial = node.opset >= 9 || node.flag("spatial", true);
  if (node.opset >= 14 ? node.flag("training_mode") : node.wants(1)) {
    require(spatial, "spatial=0 is not supported in training mode");
    const TensorId scale = per_channel(node, 1);
    const auto results = normalise(node, x, scale, per_channel(node, 2),
                                   AxisSet::first(node.rank(0)) - AxisSet::of(1));
    // Before opset 14, outputs 3 and 4 are for the runtime's own use in the backward pass.
    return {results[0], run_on(node, 3, results[1], momentum),
            run_on(node, 4, results[2], momentum), flatten(builder, results[1]),
            flatten(builder, results[2])};
  }
  const double epsilon = epsilon_of(node);
  const DType type = node.type(0);
  const TensorId scale =
      builder.map({per_channel(node, 1), per_channel(node, 4)}, [&](const Vals& v) {
        return (widened(v[0]) * call(Fn::Rsqrt, widened(v[1]) + epsilon)).to(type);
      });
  const TensorId shift = builder.map(
      {per_channel(node, 2), per_channel(node, 3), scale},
      [&](const Vals& v) { return (widened(v[0]) - widened(v[1]) * widened(v[2])).to(type); });
  return builder.map({x, scale, shift}, [](const Vals& v) { return v[0] * v[1] + v[2]; });
}

ValueList mean_variance_norm(Node& node) {
  Builder& builder = node.builder;
  const AxisSet axes = axes_in(node.integers("axes", Shape{0, 2, 3}), node.rank(0));
  require(element_count(node.shape(0)) > 0 && !axes.empty(), "there is nothing to normalise");
  const TensorId one = builder.scalar(node.type(0), 1);
  const auto results = builder.norm({axes}, node.input(0), one, builder.scalar(node.type(0), 0));
  return builder.map({node.input(0), results[1], results[2]}, [](const Vals& v) {
    return ((v[0].to(v[1].type()) - v[1]) / (call(Fn::Sqrt, v[2]) + 1e-9)).to(v[0].type());
  });
}

ValueList lp_norm(Node& node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  const TensorId norm = node.builder.reduce({node.input(0)}, AxisSet::of(node.axis(-1)),
                                            [&](const Vals& v) { return row_norm(v[0], p); });
  return node.builder.map({node.input(0), norm}, [](const Vals& v) {
    return v[0] / select(v[1] > 0, v[1], v[1].constant(1));
  });
}

ValueList local_response_norm(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = node.input_of_rank(0, 2);
  const int64_t size = node.integer("size");
  require(size > 0, "the size is {}", size);
  const int rank = node.rank(0);
  Access neighbours = Access::identity(rank);
  neighbours.dims[1] = Index::of(1) + Index::of(rank) + -((size - 1) / 2);
  const TensorId factor = builder.compute(
      joined(node.shape(0), {size}), AxisSet::of(rank), {neighbours}, {x}, [&](const Vals& v) {
        const Val energy = call(Fn::ReduceSum, widened(v[0]) * widened(v[0])) *
                           (node.real("alpha", 1e-4) / static_cast<double>(size));
        return call(Fn::Pow, energy + node.real("bias", 1), -node.real("beta", 0.75))
            .to(v[0].type());
      });
  return builder.map(Fn::Mul, {x, builder.reshape(factor, node.shape(0))});
}

/// Before opset 13, a row is everything from the axis on.
AxisSet softmax_axes(Node& node) {
  return node.opset < 13 ? axes_from(node.axis(1), node.rank(0)) : AxisSet::of(node.axis(-1));
}

Lowering softmax(bool log) {
  return [log](Node& node) -> ValueList {
    return node.builder.softmax({softmax_axes(node), log}, node.input(0));
  };
}

ValueList hardmax(Node& node) {
  Builder& builder = node.builder;
  const Shape shape = node.shape(0);
  const AxisSet axes = softmax_axes(node);
  const int axis = std::countr_zero(axes.bits);
  const TensorId x =
      builder.reshape(node.input(0), joined(joined(part(shape, 0, axis), {volume(shape, axes)}),
                                            part(shape, axis + std::popcount(axes.bits))));
  const TensorId first = position_of_extreme(builder, Fn::ReduceMax, x, axis, false);
  const TensorId marks = builder.map({first, positions(builder, x, axis)}, [&](const Vals& v) {
    return equal(v[0], v[1]).to(node.type(0));
  });
  return builder.reshape(marks, shape);
}

}  // namespace

TensorId inverse_deviation(Builder& builder, TensorId variance, double epsilon) {
  return builder.map({variance}, [&](const Vals& v) { return call(Fn::Rsqrt, v[0] + epsilon); });
}

Operators norm_operators() {
  return {
      {"BatchNormalization", batch_norm,
       "In training mode the running variance takes the batch's biased variance, as ONNX defines. "
       "PyTorch takes the unbiased one"},
      {"GroupNormalization", group_norm},
      {"Hardmax", hardmax},
      {"InstanceNormalization", instance_norm},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax", softmax(true)},
      {"LpNormalization", lp_norm},
      {"LRN", local_response_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", root_mean_square_norm},
      {"Softmax", softmax(false)},
  };
}

}  // namespace quiltsim
