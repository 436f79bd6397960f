#include "compiler/onnx/layers/transformer.h"
#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

/// Input k as [batch, heads, length, size]. At rank 3 an attribute gives the number of heads.
TensorId by_head(Node& node, size_t k, std::string_view attribute) {
  const TensorId x = node.input_of_rank(k, 3, 4);
  node.ignore(attribute);
  return node.rank(k) == 4 ? x : split_heads(node.builder, x, node.integer(attribute));
}

/// Undoes by_head if the first input has rank 3.
TensorId like_input(Node& node, TensorId x) {
  return node.rank(0) == 4 ? x : merge_heads(node.builder, x);
}

/// From opset 24, a mask that is shorter than the keys hides the rest.
TensorId mask_of(Node& node, int64_t keys) {
  const TensorId mask = node.input(3);
  if (node.opset < 24 || node.rank(3) == 0 || node.shape(3).back() >= keys) return mask;
  const Shape none(node.rank(3), 0);
  Shape missing = none;
  missing.back() = keys - node.shape(3).back();
  const DType type = node.type(3);
  return node.builder.pad(mask, none, missing,
                          scalar_of(type, type == DType::Bool ? 0 : -kInfinity));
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
  const int64_t length = builder.shape(keys)[2];
  node.ignore("softmax_precision");  // Its sums are always fp32.

  AttentionOptions options{.softcap = node.real("softcap", 0)};
  if (node.has("scale")) options.scale = node.real("scale", 0);
  if (node.has(3)) options.masks.push_back(mask_of(node, length));
  if (node.has(6)) options.masks.push_back(first_keys(builder, node.input(6), length));
  options.zeroes_masked_rows = !options.masks.empty();
  if (node.flag("is_causal")) options.past = node.has(4) ? node.shape(4)[2] : 0;
  if (options.past && node.has(6) && !node.has(4)) {
    const int64_t count = builder.shape(queries)[2];
    options.past = std::max<int64_t>(length - count, 0);
    options.past_lengths = builder.map(
        {node.input(6)}, [&](const Vals& v) { return v[0] - static_cast<double>(count); });
  }
  const Attended steps = attend(builder, queries, keys, values, options);
  const std::array stages = {steps.scores, steps.capped, steps.masked, steps.weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode is {}", stage);
  return {like_input(node, steps.result), keys, values, stages[stage]};
}

ValueList rotary_embedding(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = by_head(node, 0, "num_heads");
  const int64_t asked = node.integer("rotary_embedding_dim", 0);
  const int64_t turned = asked == 0 ? builder.shape(x)[3] : asked;
  const auto factors = [&](size_t k) {
    const TensorId rows = node.has(3)
                              ? builder.gather(node.input_of_rank(k, 2, 2), node.input(3), 0)
                              : node.input_of_rank(k, 3, 3);
    require(2 * node.shape(k).back() == turned, "a cache of shape {} does not turn {} elements",
            to_string(node.shape(k)), turned);
    return rows;
  };
  const TensorId cosines = factors(1);
  return like_input(node, rotate(builder, x, cosines, factors(2), node.flag("interleaved")));
}

ValueList tensor_scatter(Node& node) {
  Builder& builder = node.builder;
  const int axis = node.axis(-2);
  require(axis > 0, "the axis cannot be the batch's");
  const TensorId starts =
      node.has(2) ? node.input(2) : builder.full(DType::I32, {node.shape(0)[0]}, 0);
  const int64_t count = builder.shape(node.input_of_rank(1, node.rank(0), node.rank(0)))[axis];
  const CacheSlots slots = cache_slots(builder, node.input(0), axis, starts, count,
                                       node.choice("mode", {"linear", "circular"}) == "circular");
  return write_cache(builder, node.input(0), node.input(1), slots);
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention,
       "With `nonpad_kv_seqlen`, causal queries are the last of the keys in use, as ONNX's erratum "
       "to opset 24 defines"},
      {"RotaryEmbedding", rotary_embedding},
      {"TensorScatter", tensor_scatter,
       "In `linear` mode, what falls outside the cache is dropped"},
  };
}

}  // namespace quiltsim
