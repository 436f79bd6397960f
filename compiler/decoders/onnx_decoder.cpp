#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/decoders/decoder.h"
#include "compiler/decoders/onnx_probe.h"

namespace quiltsim {
namespace {

/// Two queries show a causal mask, and three past keys set it apart from a window.
constexpr OnnxStep::Sizes kBrief = {1, 2, 3};

/// Copies some of a step's ops into a pass.
class Splicer {
 public:
  Splicer(const OnnxStep& step, const PassSite& site, int64_t context)
      : step_(step),
        site_(site),
        builder_(site.builder),
        context_(context),
        copies_(step.graph.tensors.size()) {}

  TensorId body(TensorId tokens, const std::vector<AttentionLayer>& layers) {
    tokens_ = tokens;
    for (size_t k = 0; k < layers.size(); ++k)
      attentions_[step_.layers[k].result] = {&step_.layers[k], &layers[k]};
    copy(step_.body_tensors());
    return copies_[step_.hidden];
  }

  TensorId head(TensorId hidden) {
    copies_[step_.hidden] = hidden;
    copy(step_.head_tensors());
    return copies_[step_.logits];
  }

 private:
  void copy(const Table<TensorId, bool>& needed) {
    std::optional<NodeId> node;
    for (const Op& op : step_.graph.ops) {
      if (std::ranges::none_of(op.outputs, [&](TensorId output) -> bool { return needed[output]; }))
        continue;
      if (std::exchange(node, op.site.node) != op.site.node) {
        builder_.begin_node(op.origin.name, op.origin.kind);
        builder_.mark(step_.graph.idiom(op));
      }
      const TensorId first = op.outputs[0];
      const auto* stored = op.as<op::Stored>();
      const TensorInfo& info = step_.graph.tensors[first];
      if (const auto* input = op.as<op::Input>()) {
        copies_[first] = builder_.cast(fed(input->name), info.type);
      } else if (attentions_.contains(first)) {
        copies_[first] = builder_.reshape(builder_.cast(attend(first), info.type), info.shape);
      } else if (stored && !stored->name.empty()) {
        copies_[first] = site_.weights.shared(
            fmt::format("{} {} {}", stored->name, name_of(info.type), to_string(info.shape)),
            [&] { return builder_.stored(*stored, info.type, info.shape); });
      } else {
        copy(op);
      }
    }
  }

  void copy(const Op& op) {
    std::vector<TensorId> inputs;
    std::vector<TensorInfo> results;
    for (const TensorId input : op.inputs) inputs.push_back(copies_[input]);
    for (const TensorId output : op.outputs) results.push_back(step_.graph.tensors[output]);
    const std::vector<TensorId> outputs = builder_.add(op.body, inputs, results);
    for (size_t k = 0; k < outputs.size(); ++k) copies_[op.outputs[k]] = outputs[k];
  }

  TensorId fed(const std::string& name) {
    const auto [batch, length, past] = step_.sizes;
    require(tokens_.valid(), "the logits depend on the input '{}' after the last layer", name);
    if (name == kTokenInput) return tokens_;
    if (name == kPositionInput)
      return builder_.broadcast(site_.positions(context_), {batch, length});
    require(name == kMaskInput, "the model reads the input '{}' outside its attention", name);
    // The one past position counts for all.
    const TensorId counts =
        builder_.map({builder_.iota(DType::I32, past + length), site_.passes.position},
                     [](const auto& v) { return select(v[0] < 1, v[1], v[1].constant(1)); });
    return builder_.broadcast(counts, {batch, past + length});
  }

  TensorId attend(TensorId result) {
    const auto [parts, layer] = attentions_.at(result);
    builder_.begin_node(builder_.origin.name, "Attention");
    const TensorId keys = copies_[parts->keys];
    const DType type = builder_.type(keys);
    Shape shape = builder_.shape(keys);
    shape[1] *= element_count(step_.graph.shape(parts->queries)) / element_count(shape);
    const TensorId queries = builder_.cast(builder_.reshape(copies_[parts->queries], shape), type);
    return site_.cache.attend(site_.passes, *layer, queries, keys,
                              builder_.cast(copies_[parts->values], type));
  }

  const OnnxStep& step_;
  const PassSite& site_;
  RegionBuilder& builder_;
  const int64_t context_;
  Table<TensorId, TensorId> copies_;
  TensorId tokens_;
  std::map<TensorId, std::pair<const OnnxStep::Attention*, const AttentionLayer*>> attentions_;
};

class OnnxDecoder : public Decoder {
 public:
  OnnxDecoder(OnnxModel model, int64_t context, std::map<std::string, int64_t> dims)
      : model_(std::move(model)), context_(context), dims_(std::move(dims)) {
    const auto trial = [&](int64_t past) {
      return OnnxStep(model_, {kBrief.batch, kBrief.length, past}, dims_, DType::F32);
    };
    const OnnxStep full = trial(std::max<int64_t>(1, context - kBrief.length));
    probe_positions(trial(1), full);
    layers_ = probe_attention(trial(kBrief.past), full);
    note_facts(full);
  }

  const Facts& facts() const override { return facts_; }

  TensorId body(const PassSite& site, TensorId tokens) const override {
    return Splicer(step_for(site, site.builder.shape(tokens)), site, context_)
        .body(tokens, layers_);
  }

  TensorId head(const PassSite& site, TensorId hidden) const override {
    return Splicer(step_for(site, site.builder.shape(hidden)), site, context_).head(hidden);
  }

 private:
  /// For the batch and the length that `shape` begins with.
  const OnnxStep& step_for(const PassSite& site, const Shape& shape) const {
    const std::optional<DType> floats = site.converts ? std::optional(site.type) : std::nullopt;
    return steps_
        .try_emplace({shape[0], shape[1], floats}, model_, OnnxStep::Sizes{shape[0], shape[1], 1},
                     dims_, floats)
        .first->second;
  }

  void note_facts(const OnnxStep& step) {
    const Graph& graph = step.graph;
    const auto for_a_token = [&](TensorId tensor) {
      return element_count(graph.shape(tensor)) / step.sizes.length;
    };
    const auto past =
        std::ranges::find(model_.inputs(), step.layers[0].name + ".key", &ModelInput::name);
    facts_ = {
        .type = past->type, .vocabulary = graph.shape(step.logits)[2], .notices = step.notices};
    for (const OnnxStep::Attention& layer : step.layers) {
      facts_.heads =
          std::max(facts_.heads, for_a_token(layer.queries) / graph.shape(layer.keys)[3]);
      facts_.cache_width =
          std::max(facts_.cache_width, for_a_token(layer.keys) + for_a_token(layer.values));
    }
    const Table<TensorId, bool> needed = step.body_tensors();
    for (TensorId tensor(0); needed.contains(tensor); ++tensor.value) {
      const Shape& shape = graph.shape(tensor);
      if (needed[tensor] && step.follows_tokens[tensor] && shape.size() == 3 &&
          shape[1] == step.sizes.length)
        facts_.token_elements = std::max(facts_.token_elements, 4 * shape[2]);
    }
  }

  const OnnxModel model_;
  const int64_t context_;
  const std::map<std::string, int64_t> dims_;
  std::vector<AttentionLayer> layers_;
  Facts facts_;
  mutable std::map<std::tuple<int64_t, int64_t, std::optional<DType>>, OnnxStep> steps_;
};

}  // namespace

std::unique_ptr<Decoder> onnx_decoder(const OnnxModel& model, int64_t context,
                                      const std::map<std::string, int64_t>& dims) {
  return std::make_unique<OnnxDecoder>(model, context, dims);
}

}  // namespace quiltsim
