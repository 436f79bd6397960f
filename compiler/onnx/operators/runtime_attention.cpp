// onnxruntime's operators for attention and for mixtures of experts.

#include "compiler/onnx/layers/activations.h"
#include "compiler/onnx/layers/experts.h"
#include "compiler/onnx/layers/transformer.h"
#include "compiler/onnx/operators/quantisation.h"

namespace quiltsim {
namespace {

using Tensors = std::vector<TensorId>;

void require_off(Node& node, std::string_view name) {
  require(!node.flag(name), "the attribute '{}' is not supported", name);
}

/// A scale of 0 asks for the default.
AttentionOptions scaled_options(Node& node) {
  const double scale = node.real("scale", 0);
  return {.scale = scale == 0 ? std::nullopt : std::optional(scale)};
}

/// Which keys input k allows. It has lengths, ends and then starts, or a flag for each key.
TensorId allowed_keys(Node& node, size_t k, int64_t batch, int64_t keys) {
  Builder& builder = node.builder;
  const TensorId mask = node.input_of_rank(k, 1, 3);
  const Shape shape = node.shape(k);
  if (shape == Shape{batch}) return first_keys(builder, mask, keys);
  if (shape == Shape{2 * batch}) {
    const Tensors bounds = split(builder, mask, 0, {batch, batch});
    return builder.map({first_keys(builder, bounds[0], keys), first_keys(builder, bounds[1], keys)},
                       [](const Vals& v) { return call(Fn::And, v[0], call(Fn::Not, v[1])); });
  }
  require(shape.size() > 1, "a mask of shape {} is not supported", to_string(shape));
  const Shape spread = {shape[0], 1, shape.size() == 3 ? shape[1] : 1, shape.back()};
  return builder.map({builder.reshape(mask, spread)}, [](const Vals& v) { return v[0] > 0; });
}

/// Where an operator has the inputs that Attention, QAttention and MultiHeadAttention share.
struct Slots {
  size_t mask = 0;
  std::optional<size_t> bias;
};

/// `heads` are the queries, keys and values. The first `past` keys came from earlier steps.
TensorId attend_padded(Node& node, const Tensors& heads, int64_t past, const Slots& slots) {
  Builder& builder = node.builder;
  const Shape shape = builder.shape(heads[0]);
  AttentionOptions options = scaled_options(node);
  const double filter = node.real("mask_filter_value", -10000);
  if (node.has(slots.mask)) {
    const DType type = builder.type(heads[0]);
    const TensorId allowed = allowed_keys(node, slots.mask, shape[0], builder.shape(heads[1])[2]);
    options.masks.push_back(
        builder.map({allowed, builder.scalar(type, std::max(filter, -largest_finite(type)))},
                    [](const Vals& v) { return select(v[0], v[1].constant(0), v[1]); }));
  }
  if (slots.bias && node.has(*slots.bias)) options.masks.push_back(node.input(*slots.bias));
  if (node.flag("unidirectional") && shape[2] > 1) {
    require(builder.shape(heads[1])[2] == past + shape[2],
            "'unidirectional' needs a new key for each query");
    options.past = past;
  }
  return merge_heads(builder, attend(builder, heads[0], heads[1], heads[2], options).result);
}

/// Gives `size` of the joint projection's columns, from `first` on.
using Projection = std::function<TensorId(int64_t first, int64_t size)>;

/// Input 1 has the joint weights, and input `past` the stacked keys and values.
ValueList self_attention(Node& node, const Projection& project, size_t past, const Slots& slots) {
  Builder& builder = node.builder;
  require_off(node, "do_rotary");
  require_off(node, "past_present_share_buffer");
  node.ignore("rotary_embedding_dim");
  const int64_t width = builder.shape(node.input_of_rank(1, 2, 2))[1];
  const Shape sizes = node.integers("qkv_hidden_sizes", Shape(3, width / 3));
  require(
      sizes.size() == 3 && std::ranges::min(sizes) > 0 && sizes[0] + sizes[1] + sizes[2] == width,
      "{} columns of weights do not give queries, keys and values", width);
  Tensors heads;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    TensorId x = project(first, size);
    if (node.has(2))
      x = builder.map(Fn::Add, {x, builder.slice(node.input_of_rank(2, 1, 1), 0, first, size)});
    heads.push_back(split_heads(builder, x, node.integer("num_heads")));
    first += size;
  }
  for (int k = 1; node.has(past) && k < 3; ++k)
    heads[k] =
        builder.concat({pick(builder, node.input_of_rank(past, 5, 5), 0, k - 1), heads[k]}, 2);
  const TensorId y = attend_padded(node, heads, node.has(past) ? node.shape(past)[3] : 0, slots);
  if (!node.wants(1)) return y;
  return {y, stack(builder, {heads[1], heads[2]}, 0)};
}

ValueList attention(Node& node) {
  Builder& builder = node.builder;
  const auto project = [&](int64_t first, int64_t size) {
    return builder.matmul(node.input(0), builder.slice(node.input(1), 1, first, size));
  };
  return self_attention(node, project, 4, {3, 5});
}

ValueList quantised_attention(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = dequantised(builder, coded(node, node.input(0), 3, 6, -1), node.type(2));
  const TensorId weights = dequantised(builder, coded(node, node.input(1), 4, 7, -1), node.type(2));
  const auto project = [&](int64_t first, int64_t size) {
    return builder.matmul(x, builder.slice(weights, 1, first, size));
  };
  return self_attention(node, project, 8, {5});
}

/// MultiHeadAttention's queries, keys and values, as [batch, heads, length, size].
Tensors separate_heads(Node& node) {
  Builder& builder = node.builder;
  Tensors parts;
  for (size_t k = 0; k < 3 && parts.size() < 3; ++k) {
    const TensorId x = node.input_of_rank(k, 3, 5);
    const Shape shape = node.shape(k);
    if (shape.size() < 5) parts.push_back(x);
    // Packed as [batch, length, heads, parts, size].
    for (int64_t n = 0; shape.size() == 5 && n < shape[3]; ++n) {
      require(n < 3, "input {} packs {} tensors", k, shape[3]);
      parts.push_back(
          builder.reshape(pick(builder, x, 3, n), {shape[0], shape[1], shape[2] * shape[4]}));
    }
  }
  require(parts.size() == 3, "its inputs hold {} tensors, not queries, keys and values",
          parts.size());
  int64_t first = 0;
  for (TensorId& x : parts) {
    if (builder.rank(x) == 4) continue;  // A cache of cross-attention, which has its bias already.
    const int64_t size = builder.shape(x)[2];
    if (node.has(3))
      x = builder.map(Fn::Add, {x, builder.slice(node.input_of_rank(3, 1, 1), 0, first, size)});
    x = split_heads(builder, x, node.integer("num_heads"));
    first += size;
  }
  return parts;
}

ValueList multi_head_attention(Node& node) {
  Tensors heads = separate_heads(node);
  for (size_t k = 1; node.has(6) && k < 3; ++k)
    heads[k] = node.builder.concat({node.input_of_rank(5 + k, 4, 4), heads[k]}, 2);
  return {attend_padded(node, heads, node.has(6) ? node.shape(6)[2] : 0, {4, 5}), heads[1],
          heads[2]};
}

/// Rotates by the rows of the caches in inputs k and k + 1 that `places` names.
TensorId rotate_at(Node& node, TensorId x, TensorId places, size_t k, int64_t pairs,
                   bool interleaved) {
  Builder& builder = node.builder;
  const auto factors = [&](size_t cache) {
    return builder.gather(builder.slice(node.input_of_rank(cache, 2, 2), 1, 0, pairs), places, 0);
  };
  const TensorId cosines = factors(k);
  return rotate(builder, x, cosines, factors(k + 1), interleaved);
}

/// [rows, length] positions that count on from each of `firsts`.
TensorId counted_from(Builder& builder, TensorId firsts, int64_t length) {
  return builder.map(Fn::Add, {unsqueeze(builder, flatten(builder, firsts), 1),
                               builder.iota(builder.type(firsts), length)});
}

ValueList rotary_embedding(Node& node) {
  Builder& builder = node.builder;
  require_off(node, "is_packed_batching");
  require(node.real("scale", 1) == 1, "the attribute 'scale' is not supported");
  const int64_t cached = builder.shape(node.input_of_rank(2, 2, 2))[1];
  const int64_t turned = node.integer("rotary_embedding_dim", 0);
  const int64_t heads = node.integer("num_heads", 0);
  require(cached > 0 && turned >= 0, "it turns no elements");
  TensorId x = node.input_of_rank(0, 3, 4);
  if (node.rank(0) == 3)
    x = split_heads(builder, x, heads > 0 ? heads : node.shape(0)[2] / (2 * cached));
  const Shape shape = builder.shape(x);
  const TensorId places = element_count(node.shape(1)) == 1
                              ? counted_from(builder, node.input(1), shape[2])
                              : node.input_of_rank(1, 2, 2);
  x = rotate_at(node, x, places, 2, (turned == 0 ? shape[3] : turned) / 2,
                node.flag("interleaved"));
  return node.rank(0) == 3 ? merge_heads(builder, x) : x;
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Node& node)
      : node_(node),
        builder_(node.builder),
        heads_(split_inputs()),
        length_(builder_.shape(heads_[0])[2]),
        total_(node.integer(6)),
        capacity_(std::max(total_, node.has(3) ? node.shape(3)[2] : 0)) {
    const TensorId last_keys = flatten(builder_, node.input(5));
    require(total_ >= length_, "total_sequence_length is {}, but there are {} queries", total_,
            length_);
    if (total_ == length_) return;
    past_lengths_ = builder_.map(
        {last_keys}, [&](const Vals& v) { return v[0] - static_cast<double>(length_ - 1); });
  }

  ValueList run() {
    const bool interleaved = node_.flag("rotary_interleaved");
    if (node_.flag("do_rotary")) {
      const TensorId at = places();
      const int64_t pairs = builder_.shape(node_.input_of_rank(7, 2, 2))[1];
      for (const size_t k : {0, 1})
        heads_[k] = rotate_at(node_, heads_[k], at, 7, pairs, interleaved);
    }
    for (const size_t k : {7, 8, 9}) node_.any(k);  // Only the rotation uses them.
    require_off(node_, "qk_output");
    const auto [keys, values] = caches();
    const auto in_use = [&](TensorId cache) { return builder_.slice(cache, 2, 0, total_); };
    const Attended steps = attend(builder_, heads_[0], in_use(keys), in_use(values), options());
    return {merge_heads(builder_, steps.result), keys, values};
  }

 private:
  Tensors split_inputs() {
    const int64_t heads = node_.integer("num_heads"), groups = node_.integer("kv_num_heads");
    if (node_.has(3)) node_.input_of_rank(3, 4, 4);
    // Exporters also mark packed inputs with empty keys and values.
    if (!node_.has(1) || element_count(node_.shape(1)) == 0) {
      node_.any(2);
      return split(builder_, split_heads(builder_, node_.input(0), heads + 2 * groups), 1,
                   {heads, groups, groups});
    }
    return {split_heads(builder_, node_.input(0), heads),
            split_heads(builder_, node_.input(1), groups),
            split_heads(builder_, node_.input(2), groups)};
  }

  /// In a first prompt, position_ids gives only where all rows start.
  TensorId places() {
    if (past_lengths_.valid()) {
      return node_.has(9) ? node_.input_of_rank(9, 2, 2)
                          : counted_from(builder_, past_lengths_, length_);
    }
    if (!node_.has(9)) return builder_.iota(DType::I32, length_, 1, 2);
    return counted_from(builder_, pick(builder_, flatten(builder_, node_.input(9)), 0, 0), length_);
  }

  /// Of the keys and of the values: the past, then the new ones, then zeros.
  std::array<TensorId, 2> caches() {
    const auto filled = [&](TensorId x) {
      return builder_.pad(x, Shape(4, 0), {0, 0, capacity_ - builder_.shape(x)[2], 0});
    };
    for (const size_t k : {3, 4}) node_.any(k);  // A first prompt starts afresh.
    if (!past_lengths_.valid()) return {filled(heads_[1]), filled(heads_[2])};
    std::array both = {filled(node_.input(3)), filled(node_.input_of_rank(4, 4, 4))};
    const CacheSlots slots = cache_slots(builder_, both[0], 2, past_lengths_, length_);
    const TensorId is_past =
        move_axis(builder_, first_keys(builder_, past_lengths_, capacity_), 3, 2);
    const TensorId zero = builder_.scalar(builder_.type(both[0]), 0);
    for (const size_t k : {0, 1}) {
      both[k] = write_cache(builder_, builder_.map(Fn::Select, {is_past, both[k], zero}),
                            heads_[k + 1], slots);
    }
    return both;
  }

  AttentionOptions options() {
    AttentionOptions options = scaled_options(node_);
    options.softcap = node_.real("softcap", 0);
    options.past = total_ - length_;
    options.past_lengths = past_lengths_;
    if (const int64_t window = node_.integer("local_window_size", -1); window != -1) {
      require(window > 0, "local_window_size is {}", window);
      if (window < total_) options.window = window;
    }
    if (node_.has(10))
      options.masks.push_back(builder_.slice(node_.input_of_rank(10, 4, 4), 3, 0, total_));
    if (node_.integer("smooth_softmax", 0) == 1)
      options.sinks = builder_.full(node_.type(0), {builder_.shape(heads_[0])[1]}, 0);
    if (node_.has(11)) options.sinks = node_.input(11);
    return options;
  }

  Node& node_;
  Builder& builder_;
  Tensors heads_;
  int64_t length_, total_, capacity_;
  TensorId past_lengths_;  ///< Invalid in a first prompt.
};

/// What lies between an expert's products. `gate` is the first product, and `line` any third.
TensorId activate_expert(Node& node, TensorId gate, TensorId line) {
  Builder& builder = node.builder;
  const auto kind = node.choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  const double alpha = node.real("activation_alpha", 1), beta = node.real("activation_beta", 0);
  const double limit = node.real("swiglu_limit", kInfinity);
  if (kind != "swiglu") {
    const TensorId y = kind == "identity" ? gate : builder.map({gate}, [&](const Vals& v) {
      return kind == "gelu"   ? gelu(v[0], true)
             : kind == "silu" ? swish(v[0])
                              : Activation(kind)(v[0]);
    });
    return line.valid() ? builder.map(Fn::Mul, {y, line}) : y;
  }
  require(fusion >= 0 && fusion <= 2 && line.valid() == (fusion == 0),
          "swiglu_fusion {} does not suit its weights", fusion);
  if (fusion != 0) {
    const int64_t half = builder.shape(gate)[2] / 2, step = fusion == 1 ? 2 : 1;
    line = builder.slice(gate, 2, fusion == 1 ? 1 : half, half, step);
    gate = builder.slice(gate, 2, 0, half, step);
  }
  return builder.map({gate, line}, [&](const Vals& v) {
    if (limit == kInfinity) return swish(v[0], alpha) * (v[1] + beta);
    return swish(call(Fn::Min, v[0], limit), alpha) * (clamp(v[1], -limit, limit) + beta);
  });
}

ValueList mixture_of_experts(Node& node) {
  Builder& builder = node.builder;
  require_off(node, "use_sparse_mixer");
  const Shape shape = builder.shape(node.input_of_rank(0, 2, 3));
  const int64_t tokens = builder.shape(node.input_of_rank(1, 2, 2))[0], experts = node.shape(1)[1];
  require(element_count(shape) > 0, "the input is empty");
  const Routes routes = route_tokens(builder, node.input(1), node.integer("k", 1),
                                     node.flag("normalize_routing_weights"));
  const auto expert = [&](TensorId x, const ExpertLinear& linear) {
    // Older files declare [experts, inputs, outputs] for the same order of bytes.
    const auto layer = [&](TensorId from, size_t k) {
      const int64_t inputs = builder.shape(from)[2];
      require(inputs > 0, "the experts are empty");
      const Shape weights = {experts, element_count(node.shape(k)) / experts / inputs, inputs};
      const TensorId bias =
          node.has(k + 1) ? builder.reshape(node.input(k + 1), part(weights, 0, 2)) : TensorId();
      return linear(from, builder.reshape(node.input(k), weights), bias);
    };
    const TensorId gate = layer(x, 2);
    return layer(activate_expert(node, gate, node.has(6) ? layer(x, 6) : TensorId()), 4);
  };
  const TensorId x = builder.reshape(node.input(0), {tokens, shape.back()});
  return builder.reshape(mix_experts(builder, x, routes, experts, expert), shape);
}

}  // namespace

Operators runtime_attention_operators() {
  constexpr std::string_view kNote = "No `do_rotary`, shared buffer or mask of rank 4";
  return {
      {"com.microsoft.Attention", attention, kNote},
      {"com.microsoft.GroupQueryAttention",
       [](Node& node) { return GroupQueryAttention(node).run(); },
       "`total_sequence_length` is needed at compile time. `local_window_size` counts the query's "
       "own key, as in onnxruntime 1.24. A prompt's padding gives other values than there. No "
       "`qk_output`"},
      {"com.microsoft.MoE", mixture_of_experts,
       "Timed for [any routing](models.md#onnxruntimes-operators). No `use_sparse_mixer`"},
      {"com.microsoft.MultiHeadAttention", multi_head_attention,
       "No shared buffer, `cache_indirection` or `qk`"},
      {"com.microsoft.QAttention", quantised_attention, kNote},
      {"com.microsoft.RotaryEmbedding", rotary_embedding, "No `is_packed_batching` or `scale`"},
  };
}

}  // namespace quiltsim
