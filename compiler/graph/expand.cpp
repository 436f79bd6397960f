#include "compiler/graph/expand.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// Every part of a concatenation needs a buffer as large as the tile's share of the result.
constexpr size_t kMostPartsAtOnce = 4;

std::vector<TensorId> expand_norm(Builder& builder, const op::Norm& norm,
                                  const std::vector<TensorId>& inputs) {
  const TensorId x = inputs[0];
  const DType type = builder.type(x);
  const double share = 1.0 / static_cast<double>(volume(builder.shape(x), norm.axes));
  const auto average = [=](Val value) {
    return (call(Fn::ReduceSum, value) * share).to(wide_type(type));
  };
  const TensorId mean =
      norm.centred ? builder.reduce({x}, norm.axes, [&](const auto& v) { return average(v[0]); })
                   : builder.full(wide_type(type), row_shape(builder.shape(x), norm.axes), 0);
  const auto centre = [&](const std::vector<Val>& v) {
    return norm.centred ? v[0] - v[1].to(type) : v[0];
  };
  // Squares overflow fp16 early, so they are taken in fp32.
  const TensorId variance = builder.reduce({x, mean}, norm.axes, [&](const auto& v) {
    const Val deviation = centre(v).to(wide_type(type));
    return average(deviation * deviation);
  });
  const TensorId factor = builder.map(
      {variance}, [&](const auto& v) { return call(Fn::Rsqrt, v[0] + norm.epsilon).to(type); });
  const TensorId result = builder.map({x, mean, factor, inputs[1], inputs[2]}, [&](const auto& v) {
    return centre(v) * v[2] * v[3].to(type) + v[4].to(type);
  });
  return {result, mean, variance};
}

TensorId finite_peak(Builder& builder, TensorId x, AxisSet axes) {
  return builder.reduce({x}, axes, [](const auto& v) {
    return call(Fn::Max, call(Fn::ReduceMax, v[0]), -largest_finite(v[0].type()));
  });
}

TensorId expand_softmax(Builder& builder, const op::Softmax& softmax, TensorId x) {
  const DType type = builder.type(x);
  const TensorId peak = softmax.zeroes_masked_rows ? finite_peak(builder, x, softmax.axes)
                                                   : builder.reduce(Fn::ReduceMax, x, softmax.axes);
  const auto weight = [](const std::vector<Val>& v) { return call(Fn::Exp, v[0] - v[1]); };
  const TensorId scale = builder.reduce({x, peak}, softmax.axes, [&](const auto& v) {
    const Val total = call(Fn::ReduceSum, weight(v));
    // Only a masked row sums to less than 1, and its weights are zero.
    if (softmax.zeroes_masked_rows) return (1 / call(Fn::Max, total, 1.0)).to(type);
    return (softmax.log ? call(Fn::Log, total) : 1 / total).to(type);
  });
  return builder.map({x, peak, scale}, [&](const auto& v) {
    return softmax.log ? v[0] - v[1] - v[2] : weight(v) * v[2];
  });
}

TensorId expand_concat(Builder& builder, int axis, std::vector<TensorId> parts) {
  if (parts.size() == 1) return parts[0];
  if (parts.size() > kMostPartsAtOnce) {
    std::vector<TensorId> joined;
    const auto each = ceil_div(std::ssize(parts), kMostPartsAtOnce);
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min(each, parts.end() - first);
      joined.push_back(expand_concat(builder, axis, {first, last}));
      first = last;
    }
    parts = joined;
  }
  op::Compute assemble{.extents = builder.shape(parts[0]), .body = op::Assemble{}};
  assemble.extents[axis] = 0;
  for (const TensorId part : parts) {
    Access& read = assemble.reads.emplace_back(Access::identity(assemble.extents.size()));
    read.dims[axis].offset = -assemble.extents[axis];
    assemble.extents[axis] += builder.shape(part)[axis];
  }
  return builder.compute(assemble, parts)[0];
}

}  // namespace

std::vector<TensorId> expand(Builder& builder, const OpBody& body,
                             const std::vector<TensorId>& inputs) {
  if (const auto* norm = std::get_if<op::Norm>(&body)) return expand_norm(builder, *norm, inputs);
  if (const auto* softmax = std::get_if<op::Softmax>(&body)) {
    return {expand_softmax(builder, *softmax, inputs[0])};
  }
  if (const auto* concat = std::get_if<op::Concat>(&body)) {
    return {expand_concat(builder, concat->axis, inputs)};
  }
  return {};
}

}  // namespace quiltsim
