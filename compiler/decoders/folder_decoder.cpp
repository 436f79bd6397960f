// The one architecture that all the families of config.cpp share.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compiler/decoders/config.h"
#include "compiler/decoders/decoder.h"
#include "compiler/decoders/safetensors.h"
#include "compiler/onnx/layers/activations.h"
#include "compiler/onnx/layers/experts.h"
#include "compiler/onnx/layers/transformer.h"

namespace quiltsim {
namespace {

using Vals = std::vector<Val>;
using Names = std::vector<std::string>;

const std::string kEmbedding = "model.embed_tokens";
/// Up to this many rows take less time to multiply than their weights take to arrive.
constexpr int64_t kFewRows = 64;

using Activate = Val (*)(Val);

Activate activation_named(const std::string& name) {
  if (name == "silu" || name == "swish") return [](Val x) { return swish(x); };
  if (name == "gelu") return [](Val x) { return gelu(x, false); };
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return [](Val x) { return gelu(x, true); };
  require(name == "relu", "config.json: 'hidden_act' is '{}', which is not supported", name);
  return [](Val x) { return call(Fn::Max, x, 0.0); };
}

/// One module of the model, or equal ones of which a loop takes one at a time.
struct Module {
  std::string name;  ///< Such as model.layers.0-31.mlp.
  Names members;     ///< Their own names, in the order of the stack.
  std::optional<SlabChoice> choice;

  static Module named(const std::string& name) { return {name, {name}}; }

  Module operator/(std::string_view part) const {
    Module inner = *this;
    inner.name += fmt::format(".{}", part);
    for (std::string& member : inner.members) member += fmt::format(".{}", part);
    return inner;
  }
};

class PassBuilder {
 public:
  PassBuilder(const DecoderConfig& config, Safetensors* files, int64_t context,
              const PassSite& site)
      : config_(config),
        files_(files),
        context_(context),
        site_(site),
        builder_(site.builder),
        activate_(activation_named(config.activation)) {}

  TensorId body(TensorId tokens) {
    builder_.begin_node(kEmbedding, "Gather");
    TensorId x = builder_.gather(embedding(), tokens, 0);
    builder_.begin_node("model.rotary_emb", "Gather");
    const TensorId positions = site_.positions(context_);
    cosines_ = builder_.gather(rotation_table(true), positions, 0);
    sines_ = builder_.gather(rotation_table(false), positions, 0);
    const auto layers = std::ssize(config_.layers);
    for (int64_t first = 0, end = 1; first < layers; first = end++) {
      while (first >= site_.unrolled_layers && end < layers &&
             config_.layers[end] == config_.layers[first])
        ++end;
      x = run_of_layers(x, first, end);
    }
    return x;
  }

  TensorId head(TensorId x) {
    x = norm(Module::named("model.norm"), x);
    if (!config_.tied) return linear(Module::named("lm_head"), x, config_.vocabulary, false);
    builder_.begin_node("lm_head", "MatMul");
    if (files_) files_->require_copy("lm_head.weight", kEmbedding + ".weight");
    return multiply(x, embedding());
  }

 private:
  TensorSource source_of(const Names& names, const Shape& shape) const {
    if (!files_) return []() -> Tensor { throw AbsentWeights("the weights were not opened"); };
    std::vector<TensorSource> sources;
    for (const std::string& name : names) sources.push_back(files_->source(name, shape));
    if (sources.size() == 1) return sources[0];
    return [sources, type = site_.type] {
      Tensor all(type, {0});
      for (const TensorSource& source : sources) {
        const Tensor slab = convert(source(), type);
        all.bytes.insert(all.bytes.end(), slab.bytes.begin(), slab.bytes.end());
      }
      all.shape = {all.size()};
      return all;
    };
  }

  TensorId stored(const Module& weight, const Shape& shape, bool stacked) {
    return site_.weights.shared(weight.name, [&] {
      Shape whole = shape;
      if (stacked) whole.insert(whole.begin(), std::ssize(weight.members));
      const TensorSource source = [flat = source_of(weight.members, shape), whole] {
        Tensor tensor = flat();
        tensor.shape = whole;
        return tensor;
      };
      return builder_.stored({.name = weight.name, .source = source, .external = true}, site_.type,
                             whole);
    });
  }

  TensorId weight(const Module& weight, const Shape& shape) {
    const TensorId whole = stored(weight, shape, weight.choice.has_value());
    return weight.choice ? site_.weights.slab_of(whole, *weight.choice) : whole;
  }

  TensorId embedding() {
    return weight(Module::named(kEmbedding) / "weight", {config_.vocabulary, config_.width});
  }

  TensorId rotation_table(bool cosines) {
    return site_.weights.shared(cosines ? "cosines" : "sines", [&] {
      const Shape shape = {context_, config_.head_size / 2};
      const auto source = [=, rotation = config_.rotation] {
        std::vector<double> factors;
        for (int64_t position = 0; position < shape[0]; ++position) {
          for (const float frequency : rotation.frequencies) {
            const double angle = frequency * static_cast<float>(position);
            factors.push_back(rotation.amplitude * (cosines ? std::cos(angle) : std::sin(angle)));
          }
        }
        return Tensor::of_reals(DType::F32, shape, factors);
      };
      return builder_.stored({.source = source}, site_.type, shape);
    });
  }

  TensorId multiply(TensorId x, TensorId weights) {
    return builder_.matmul(x, builder_.transpose(weights, {1, 0}));
  }

  TensorId linear(const Module& module, TensorId x, int64_t outputs, bool biased) {
    builder_.begin_node(module.name, "MatMul");
    const TensorId y = multiply(x, weight(module / "weight", {outputs, builder_.shape(x).back()}));
    return biased ? builder_.map(Fn::Add, {y, weight(module / "bias", {outputs})}) : y;
  }

  TensorId norm(const Module& module, TensorId x) {
    builder_.begin_node(module.name, "RMSNormalization");
    const TensorId scale = weight(module / "weight", {builder_.shape(x).back()});
    return rms_norm(builder_, x, scale, builder_.rank(x) - 1, config_.epsilon)[0];
  }

  TensorId add(const Module& module, TensorId x, TensorId y) {
    builder_.begin_node(module.name + ".residual", "Add");
    return builder_.map(Fn::Add, {x, y});
  }

  TensorId run_of_layers(TensorId x, int64_t first, int64_t end) {
    Module layers;
    for (int64_t k = first; k < end; ++k)
      layers.members.push_back(fmt::format("model.layers.{}", k));
    layers.name = layers.members[0];
    if (end == first + 1) return layer(layers, x, first);
    layers.name += fmt::format("-{}", end - 1);
    builder_.begin_node(layers.name, "Loop");
    const TensorId carried = builder_.deferred(x);
    layers.choice = builder_.open(end - first);
    x = layer(layers, carried, first);
    builder_.assign(carried, x);
    builder_.close();
    return x;
  }

  TensorId layer(const Module& module, TensorId x, int64_t number) {
    const DecoderConfig::Layer& kind = config_.layers[number];
    const Module attending = module / "self_attn";
    x = add(attending, x, attention(attending, norm(module / "input_layernorm", x), kind.window));
    const TensorId y = norm(module / "post_attention_layernorm", x);
    const Module block = module / (kind.has_experts ? config_.experts.block : "mlp");
    if (kind.has_experts) return add(block, x, mixture(block, y, number < site_.resident_layers));
    return add(block, x,
               gated(block, {}, y, config_.inner_width,
                     [&](const Module& part, TensorId from, int64_t outputs) {
                       return linear(part, from, outputs, config_.inner_biases);
                     }));
  }

  TensorId attention(const Module& module, TensorId x, std::optional<int64_t> window) {
    const auto project = [&](const std::string& name, int64_t heads) {
      const TensorId flat =
          linear(module / (name + "_proj"), x, heads * config_.head_size, config_.input_biases);
      TensorId y = split_heads(builder_, flat, heads);
      if (name == "v") return y;
      if (config_.normalises_heads) y = norm(module / (name + "_norm"), y);
      builder_.begin_node(fmt::format("{}.{}_rotary", module.name, name), "RotaryEmbedding");
      return rotate(builder_, y, cosines_, sines_, false);
    };
    const TensorId queries = project("q", config_.heads), keys = project("k", config_.groups);
    const TensorId values = project("v", config_.groups);
    builder_.begin_node(module.name, "Attention");
    const AttentionLayer layer{module.name, 1 / std::sqrt(static_cast<double>(config_.head_size)),
                               window, std::ssize(module.members), layer_of(module)};
    const TensorId y = site_.cache.attend(site_.passes, layer, queries, keys, values);
    return linear(module / "o_proj", merge_heads(builder_, y), config_.width, config_.output_bias);
  }

  static Index layer_of(const Module& module) {
    return module.choice ? std::get<Index>(*module.choice) : Index();
  }

  using Linear = std::function<TensorId(const Module&, TensorId, int64_t)>;

  TensorId gated(const Module& module, GatedNames names, TensorId x, int64_t width,
                 const Linear& apply) {
    const TensorId gate = apply(module / names.gate, x, width);
    builder_.begin_node(module.name + ".act_fn", "Activation");
    const TensorId opened = builder_.map({gate}, [&](const Vals& v) { return activate_(v[0]); });
    const TensorId up = apply(module / names.up, x, width);
    builder_.begin_node(module.name + ".gating", "Mul");
    return apply(module / names.down, builder_.map(Fn::Mul, {opened, up}), config_.width);
  }

  TensorId mixture(const Module& block, TensorId x, bool resident) {
    const DecoderConfig::Experts& mix = config_.experts;
    const Shape shape = builder_.shape(x);
    const int64_t tokens = shape[0] * shape[1];
    x = builder_.reshape(x, {tokens, config_.width});
    const TensorId logits = linear(block / "gate", x, mix.count, false);
    builder_.begin_node(block.name + ".routing", "TopK");
    Routes routes =
        route_tokens(builder_, builder_.cast(logits, DType::F32), mix.taken, mix.normalises);
    routes.shares = builder_.cast(routes.shares, site_.type);

    Module experts{block.name + ".experts"};
    for (const std::string& member : block.members) {
      for (int64_t k = 0; k < mix.count; ++k)
        experts.members.push_back(fmt::format("{}.experts.{}", member, k));
    }
    const auto apply = [&](TensorId groups, TensorId owners) {
      const int64_t count = owners.valid() ? builder_.shape(groups)[0] : mix.count;
      const double outer_share = builder_.useful_share;
      builder_.useful_share *= static_cast<double>(tokens * mix.taken) /
                               static_cast<double>(count * builder_.shape(groups)[1]);
      const TensorId results = resident ? resident_experts(experts, groups, owners)
                                        : streamed_experts(experts, groups, owners, block);
      builder_.useful_share = outer_share;
      builder_.begin_node(block.name + ".mixing", "ReduceSum");
      return results;
    };
    return builder_.reshape(
        mix_groups(builder_, x, routes, mix.count, !resident && tokens <= kFewRows, apply), shape);
  }

  TensorId resident_experts(const Module& experts, TensorId groups, TensorId owners) {
    const auto apply = [&](const Module& part, TensorId x, int64_t outputs) {
      builder_.begin_node(part.name, "MatMul");
      TensorId weights = stored(part / "weight", {outputs, builder_.shape(x).back()}, true);
      if (owners.valid()) weights = builder_.gather(weights, owners, 0);
      return builder_.matmul(x, builder_.transpose(weights, {0, 2, 1}));
    };
    return gated(experts, config_.experts.names, groups, config_.experts.width, apply);
  }

  /// A loop over the groups. Each trip fetches its own expert's weights.
  TensorId streamed_experts(Module experts, TensorId groups, TensorId owners, const Module& block) {
    const Shape shape = builder_.shape(groups);
    const int64_t count = config_.experts.count, trips = owners.valid() ? shape[0] : count;
    TensorId x = builder_.reshape(builder_.slice(groups, 0, 0, 1), {shape[1], shape[2]});
    Index group;
    if (owners.valid()) {
      const TensorId numbers = builder_.deferred(stack_rows(owners, block));
      const TensorId rows = builder_.deferred(groups);
      group = builder_.open(trips);
      x = builder_.take(rows, group);
      const RemoteId number = builder_.graph().execution.remotes.add(
          {"number of one of " + experts.name, builder_.type(owners), {1}});
      builder_.add(op::Store{number}, {builder_.take(numbers, group)}, {});
      experts.choice = number;
    } else {
      group = builder_.open(trips);
      experts.choice = layer_of(block) * count + group;
    }
    const TensorId y = gated(experts, config_.experts.names, x, config_.experts.width,
                             [&](const Module& part, TensorId from, int64_t outputs) {
                               return linear(part, from, outputs, false);
                             });
    const TensorId results = builder_.put(y, group, trips);
    builder_.close();
    return results;
  }

  /// [groups, 1]: where each group's expert lies in a stack that has those of several layers.
  TensorId stack_rows(TensorId owners, const Module& block) {
    owners = builder_.reshape(owners, {builder_.shape(owners)[0], 1});
    if (!block.choice) return owners;
    const auto count = static_cast<double>(config_.experts.count);
    const auto all = count * static_cast<double>(block.members.size());
    // It goes round once in each pass.
    const TensorId first =
        builder_.hoisted([&] { return builder_.filled(builder_.type(owners), {1}, 0); });
    const TensorId rows = builder_.map(Fn::Add, {owners, first});
    builder_.assign(first, builder_.map({first}, [&](const Vals& v) {
      return select(v[0] + count < all, v[0] + count, v[0].constant(0));
    }));
    return rows;
  }

  const DecoderConfig& config_;
  Safetensors* files_;  ///< Null for timing alone.
  const int64_t context_;
  const PassSite& site_;
  RegionBuilder& builder_;
  const Activate activate_;
  TensorId cosines_, sines_;
};

class FolderDecoder : public Decoder {
 public:
  FolderDecoder(const std::filesystem::path& folder, int64_t context, bool with_weights)
      : config_(read_config(folder / "config.json")), context_(context) {
    require(context <= config_.most_positions,
            "the prompt and the new tokens take {} positions, but the model has {} "
            "(max_position_embeddings)",
            context, config_.most_positions);
    if (with_weights) files_ = std::make_unique<Safetensors>(folder);
    const DecoderConfig::Experts& experts = config_.experts;
    // An expert's rows lie in stacks on their way in and out, with up to as much padding.
    const int64_t widest = std::max({experts.count > 0 ? experts.width : config_.inner_width,
                                     config_.heads * config_.head_size, config_.width,
                                     2 * experts.taken * config_.width});
    facts_ = {config_.type,     config_.vocabulary,
              config_.heads,    2 * config_.groups * config_.head_size,
              4 * widest,       std::ssize(config_.layers),
              experts.count > 0};
  }

  const Facts& facts() const override { return facts_; }

  TensorId body(const PassSite& site, TensorId tokens) const override {
    return PassBuilder(config_, files_.get(), context_, site).body(tokens);
  }

  TensorId head(const PassSite& site, TensorId hidden) const override {
    const TensorId logits = PassBuilder(config_, files_.get(), context_, site).head(hidden);
    if (files_) files_->require_all_used();
    return logits;
  }

 private:
  const DecoderConfig config_;
  const int64_t context_;
  std::unique_ptr<Safetensors> files_;
  Facts facts_;
};

}  // namespace

std::unique_ptr<Decoder> folder_decoder(const std::filesystem::path& folder, int64_t context,
                                        bool with_weights) {
  return std::make_unique<FolderDecoder>(folder, context, with_weights);
}

std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.find(".safetensors") != std::string::npos) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace quiltsim
