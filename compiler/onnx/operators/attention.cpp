#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

/// Input k as [batch, heads, length, size]. At rank 3 an attribute gives the number of heads.
TensorId by_head(Node& node, size_t k, std::string_view attribute) {
  const TensorId x = node.input_of_rank(k, 3, 4);
  const Shape shape = node.shape(k);
  node.ignore(attribute);
  if (shape.size() == 4) return x;
  const int64_t heads = node.integer(attribute);
  require(heads > 0, "{} is {}", attribute, heads);
  return node.builder.transpose(
      node.builder.reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

/// Undoes by_head if the first input has rank 3.
TensorId like_input(Node& node, TensorId x) {
  if (node.rank(0) == 4) return x;
  const Shape shape = node.builder.shape(x);
  return node.builder.reshape(node.builder.transpose(x, {0, 2, 1, 3}),
                              {shape[0], shape[2], shape[1] * shape[3]});
}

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

TensorId masked(Node& node, TensorId scores, int64_t past) {
  Builder& builder = node.builder;
  const auto only_where = [](Val allowed, Val score) {
    return select(allowed, score, score.constant(-kInfinity));
  };
  if (node.has(3)) {
    const Shape shape = builder.shape(scores);
    require(node.opset < 24 || node.rank(3) == 0 || node.shape(3).back() == shape[3],
            "a mask that is shorter than the keys is not supported");
    scores = builder.map({scores, builder.broadcast(node.input(3), shape)}, [&](const Vals& v) {
      return v[1].type() == DType::Bool ? only_where(v[1], v[0]) : v[0] + v[1].to(v[0].type());
    });
  }
  if (!node.flag("is_causal")) return scores;
  return builder.map(
      {scores, positions(builder, scores, 2), positions(builder, scores, 3)},
      [&](const Vals& v) { return only_where(v[2] <= v[1] + static_cast<double>(past), v[0]); });
}

ValueList attention(Node& node) {
  Builder& builder = node.builder;
  const TensorId queries = by_head(node, 0, "q_num_heads");
  const auto with_past = [&](size_t k) {
    const TensorId now = by_head(node, k, "kv_num_heads");
    return node.has(k + 3) ? builder.concat({node.input_of_rank(k + 3, 4, 4), now}, 2) : now;
  };
  const TensorId keys = with_past(1);
  const TensorId values = with_past(2);
  const double scale =
      node.real("scale", 1 / std::sqrt(static_cast<double>(builder.shape(queries)[3])));
  const double cap = node.real("softcap", 0);
  node.ignore("softmax_precision");  // Its sums are always fp32.

  // Scaling the queries first keeps fp16 scores in range.
  const TensorId scaled = builder.map({queries}, [&](const Vals& v) { return v[0] * scale; });
  const TensorId scores = grouped_matmul(builder, scaled, builder.transpose(keys, {0, 1, 3, 2}));
  const TensorId capped = cap == 0 ? scores : builder.map({scores}, [&](const Vals& v) {
    return call(Fn::Tanh, v[0] * (1 / cap)) * cap;
  });
  const int64_t past = node.has(4) ? node.shape(4)[2] : 0;
  const TensorId biased = masked(node, capped, past);
  op::Softmax softmax{.axes = AxisSet::of(3), .zeroes_masked_rows = node.has(3)};
  if (node.flag("is_causal")) softmax.diagonal = past;
  const TensorId weights = builder.softmax(softmax, biased);
  const std::array stages = {scores, capped, biased, weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode is {}", stage);
  return {like_input(node, grouped_matmul(builder, weights, values)), keys, values, stages[stage]};
}

ValueList rotary_embedding(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = by_head(node, 0, "num_heads");
  const Shape shape = builder.shape(x);
  const int64_t asked = node.integer("rotary_embedding_dim", 0);
  const int64_t turned = asked == 0 ? shape[3] : asked;
  const std::vector<TensorId> parts = split(builder, x, 3, {turned, shape[3] - turned});
  const Shape leading = part(shape, 0, 3);
  const int64_t half = turned / 2;
  const auto factors = [&](size_t k) {
    const TensorId rows = node.has(3)
                              ? builder.gather(node.input_of_rank(k, 2, 2), node.input(3), 0)
                              : node.input_of_rank(k, 3, 3);
    return builder.broadcast(unsqueeze(builder, rows, -3), joined(leading, {half}));
  };
  const bool interleaved = node.flag("interleaved");
  const int pair_axis = interleaved ? 4 : 3;
  const TensorId pairs =
      builder.reshape(parts[0], joined(leading, interleaved ? Shape{half, 2} : Shape{2, half}));
  const std::vector<TensorId> inputs = {pick(builder, pairs, pair_axis, 0),
                                        pick(builder, pairs, pair_axis, 1), factors(1), factors(2)};
  const TensorId real =
      builder.map(inputs, [](const Vals& v) { return v[0] * v[2] - v[1] * v[3]; });
  const TensorId imaginary =
      builder.map(inputs, [](const Vals& v) { return v[0] * v[3] + v[1] * v[2]; });
  const TensorId rotated =
      builder.reshape(stack(builder, {real, imaginary}, pair_axis), builder.shape(parts[0]));
  return like_input(node, builder.concat({rotated, parts[1]}, 3));
}

}  // namespace

Operators attention_operators() {
  return {{"Attention", attention, "No `nonpad_kv_seqlen`"}, {"RotaryEmbedding", rotary_embedding}};
}

}  // namespace quiltsim
