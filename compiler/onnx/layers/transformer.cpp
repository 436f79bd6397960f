#include "compiler/onnx/layers/transformer.h"

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

/// Multiplies each head of `left` by the head of `right` that its group shares.
TensorId grouped_matmul(Builder& builder, TensorId left, TensorId right) {
  const Shape shape = builder.shape(left);
  const int64_t groups = builder.shape(right)[1];
  require(builder.shape(right)[0] == shape[0] && groups > 0 && shape[1] % groups == 0,
          "keys or values of shape {} do not suit {} heads and a batch of {}",
          to_string(builder.shape(right)), shape[1], shape[0]);
  if (groups == shape[1]) return builder.matmul(left, right);
  left = builder.reshape(left, {shape[0], groups, shape[1] / groups, shape[2], shape[3]});
  const TensorId product = builder.matmul(left, unsqueeze(builder, right, 2));
  return builder.reshape(product, joined(part(shape, 0, 3), {builder.shape(right)[3]}));
}

Val only_where(Val allowed, Val score) {
  return select(allowed, score, score.constant(-kInfinity));
}

TensorId masked(Builder& builder, TensorId scores, const AttentionOptions& options) {
  for (const TensorId mask : options.masks) {
    scores =
        builder.map({scores, builder.broadcast(mask, builder.shape(scores))}, [](const Vals& v) {
          return v[1].type() == DType::Bool ? only_where(v[1], v[0]) : v[0] + v[1].to(v[0].type());
        });
  }
  if (!options.past) return scores;
  std::vector inputs = {scores, positions(builder, scores, 2), positions(builder, scores, 3)};
  if (options.past_lengths.valid())
    inputs.push_back(along(builder, options.past_lengths, scores, 0));
  const auto past = static_cast<double>(*options.past);
  return builder.map(inputs, [&](const Vals& v) {
    const Val own = v.size() > 3 ? v[1] + v[3].to(v[1].type()) : v[1] + past;
    const Val earlier = v[2] <= own;
    if (!options.window) return only_where(earlier, v[0]);
    return only_where(call(Fn::And, earlier, own - v[2] < static_cast<double>(*options.window)),
                      v[0]);
  });
}

TensorId weigh(Builder& builder, TensorId scores, const AttentionOptions& options) {
  op::Softmax softmax{.axes = AxisSet::of(3), .zeroes_masked_rows = options.zeroes_masked_rows};
  if (!options.sinks.valid()) {
    softmax.diagonal = options.past;
    return builder.softmax(softmax, scores);
  }
  const Shape shape = builder.shape(scores);
  const TensorId sinks =
      builder.broadcast(along(builder, options.sinks, scores, 1), joined(part(shape, 0, 3), {1}));
  return builder.slice(builder.softmax(softmax, builder.concat({scores, sinks}, 3)), 3, 0,
                       shape[3]);
}

}  // namespace

TensorId split_heads(Builder& builder, TensorId x, int64_t heads) {
  const Shape shape = builder.shape(x);
  require(shape.size() == 3 && heads > 0 && shape[2] % heads == 0,
          "shape {} does not divide into {} heads", to_string(shape), heads);
  return builder.transpose(builder.reshape(x, {shape[0], shape[1], heads, shape[2] / heads}),
                           {0, 2, 1, 3});
}

TensorId merge_heads(Builder& builder, TensorId x) {
  const Shape shape = builder.shape(x);
  return builder.reshape(builder.transpose(x, {0, 2, 1, 3}),
                         {shape[0], shape[2], shape[1] * shape[3]});
}

Attended attend(Builder& builder, TensorId queries, TensorId keys, TensorId values,
                const AttentionOptions& options) {
  const double scale =
      options.scale.value_or(1 / std::sqrt(static_cast<double>(builder.shape(queries)[3])));
  const double cap = options.softcap;
  // Scaling the queries first keeps fp16 scores in range.
  const TensorId scaled = builder.map({queries}, [&](const Vals& v) { return v[0] * scale; });
  Attended steps;
  steps.scores = grouped_matmul(builder, scaled, builder.transpose(keys, {0, 1, 3, 2}));
  steps.capped = cap == 0 ? steps.scores : builder.map({steps.scores}, [&](const Vals& v) {
    return call(Fn::Tanh, v[0] * (1 / cap)) * cap;
  });
  steps.masked = masked(builder, steps.capped, options);
  steps.weights = weigh(builder, steps.masked, options);
  steps.result = grouped_matmul(builder, steps.weights, values);
  return steps;
}

TensorId first_keys(Builder& builder, TensorId lengths, int64_t keys) {
  lengths = builder.reshape(lengths, {element_count(builder.shape(lengths)), 1, 1, 1});
  return builder.map({builder.iota(builder.type(lengths), keys), lengths},
                     [](const Vals& v) { return v[0] < v[1]; });
}

TensorId rotate(Builder& builder, TensorId x, TensorId cosines, TensorId sines, bool interleaved) {
  const Shape shape = builder.shape(x);
  const int64_t half = builder.shape(cosines).back();
  const std::vector<TensorId> parts = split(builder, x, 3, {2 * half, shape[3] - 2 * half});
  const Shape leading = part(shape, 0, 3);
  const auto factors = [&](TensorId rows) {
    return builder.broadcast(unsqueeze(builder, rows, -3), joined(leading, {half}));
  };
  const int inner_axis = interleaved ? 4 : 3;
  const TensorId pairs =
      builder.reshape(parts[0], joined(leading, interleaved ? Shape{half, 2} : Shape{2, half}));
  const std::vector<TensorId> inputs = {pick(builder, pairs, inner_axis, 0),
                                        pick(builder, pairs, inner_axis, 1), factors(cosines),
                                        factors(sines)};
  const TensorId real =
      builder.map(inputs, [](const Vals& v) { return v[0] * v[2] - v[1] * v[3]; });
  const TensorId imaginary =
      builder.map(inputs, [](const Vals& v) { return v[0] * v[3] + v[1] * v[2]; });
  const TensorId rotated =
      builder.reshape(stack(builder, {real, imaginary}, inner_axis), builder.shape(parts[0]));
  return builder.concat({rotated, parts[1]}, 3);
}

CacheSlots cache_slots(Builder& builder, TensorId cache, int axis, TensorId starts, int64_t count,
                       bool wraps) {
  const auto size = static_cast<double>(builder.shape(cache)[axis]);
  const auto last = static_cast<double>(count - 1);
  const TensorId steps = builder.map(
      {positions(builder, cache, axis), along(builder, starts, cache, 0)}, [&](const Vals& v) {
        const Val step = v[0] - v[1].to(v[0].type());
        return wraps ? call(Fn::FloorMod, step, size) : step;
      });
  return {
      axis,
      builder.map({steps}, [&](const Vals& v) { return call(Fn::And, v[0] >= 0, v[0] <= last); }),
      builder.map({steps}, [&](const Vals& v) { return clamp(v[0], 0, last); })};
}

TensorId write_cache(Builder& builder, TensorId cache, TensorId update, const CacheSlots& slots) {
  const Shape shape = builder.shape(cache), written = builder.shape(update);
  const int axis = slots.axis;
  require(row_shape(written, AxisSet::of(axis)) == row_shape(shape, AxisSet::of(axis)) &&
              written[axis] <= shape[axis],
          "an update of shape {} does not suit a cache of shape {}", to_string(written),
          to_string(shape));
  if (written[axis] == 0) return cache;
  if (written[axis] > 1)
    update = gather_along(builder, update, builder.broadcast(slots.sources, shape), axis);
  return builder.map(Fn::Select, {slots.written, update, cache});
}

std::vector<TensorId> rms_norm(Builder& builder, TensorId x, TensorId scale, int axis,
                               double epsilon) {
  require(element_count(builder.shape(x)) > 0, "the input is empty");
  return builder.norm({axes_from(axis, builder.rank(x)), epsilon, false}, x, scale,
                      builder.scalar(builder.type(x), 0));
}

}  // namespace quiltsim
