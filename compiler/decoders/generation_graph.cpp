#include "compiler/decoders/generation_graph.h"

#include <algorithm>

#include "compiler/onnx/operators/common.h"
#include "compiler/passes/passes.h"

namespace quiltsim {
namespace {

class Generator {
 public:
  Generator(const Decoder& decoder, const GenerationRequest& request,
            const GenerationLayout& layout)
      : decoder_(decoder),
        request_(request),
        layout_(layout),
        builder_(graph_),
        weights_(builder_),
        prompt_{0, layout.chunk, ceil_div(request.prompt_tokens, layout.chunk),
                layout.prefill_keys},
        steps_{request.prompt_tokens, 1, request.new_tokens - 1, layout.decode_keys},
        cache_(builder_, {request.cache_type, round_up(request.context(), layout.chunk),
                          layout.resident_block}) {}

  GenerationGraph run() && {
    const Choice first = prefill();
    builder_.mark_place();
    give(first);
    first_decode_node_ = NodeId(std::ssize(graph_.nodes));
    if (steps_.count > 0) decode(first.token);

    gather_stored();
    narrow_products(graph_, request_.types);
    bind();
    const auto [all, stacked] = weights_.sizes();
    const Bytes resident = weights_.stream(layout_.streaming);
    bind();
    builder_.settle_deferred();
    gather_stored();
    name_rows();
    return {std::move(graph_),
            steps_.count > 0 ? steps_.outermost : prompt_.outermost,
            {all, stacked, resident, cache_.position_bytes() * request_.context()}};
  }

 private:
  struct Choice {
    TensorId token, logits;
  };

  PassSite site_of(const Passes& passes) {
    return {builder_,
            weights_,
            cache_,
            passes,
            layout_.type,
            request_.types.precision.has_value(),
            layout_.unrolled_layers,
            layout_.resident_layers};
  }

  Choice choose(const Passes& passes, TensorId hidden) {
    const TensorId logits = decoder_.head(site_of(passes), hidden);
    builder_.begin_node("choice", "ArgMax");
    const TensorId best = position_of_extreme(builder_, Fn::ReduceMax, logits, 2, false);
    return {builder_.reshape(best, {request_.batch, 1}), logits};
  }

  void give(const Choice& choice) {
    const auto output = [&](std::string_view name, TensorId tensor, DType type) {
      builder_.add(op::Output{.name = std::string(name), .host_type = type}, {tensor}, {});
    };
    if (request_.gives_logits) output(kLogitStream, choice.logits, DType::F32);
    output(kTokenStream, choice.token, DType::I64);
  }

  Choice prefill() {
    builder_.useful_share =
        static_cast<double>(request_.prompt_tokens) / static_cast<double>(prompt_.end());
    builder_.begin_node("position", "Add");
    builder_.mark_place();
    open_passes(builder_, prompt_);
    const TensorId tokens =
        builder_.input(std::string(kPromptStream), DType::I32, {request_.batch, prompt_.length});
    const TensorId hidden = decoder_.body(site_of(prompt_), tokens);
    builder_.begin_node("position", "Add");
    advance_position(builder_, prompt_);
    close_passes(builder_, prompt_);
    builder_.useful_share = 1;
    const int64_t last = (request_.prompt_tokens - 1) % prompt_.length;
    return choose(prompt_, builder_.slice(hidden, 1, last, 1));
  }

  void decode(TensorId first_token) {
    builder_.begin_node("position", "Add");
    const TensorId token = builder_.hoisted([&] { return builder_.deferred(first_token); });
    open_passes(builder_, steps_);
    const Choice next = choose(steps_, decoder_.body(site_of(steps_), token));
    builder_.assign(token, next.token);
    builder_.begin_node("position", "Add");
    advance_position(builder_, steps_);
    give(next);
    close_passes(builder_, steps_);
  }

  void bind() {
    expand_composites(graph_);
    remove_dead_code(graph_);
    bind_views(graph_);
    remove_dead_code(graph_);
  }

  /// What is stored belongs to no loop, and so neither does what a pass puts in its place.
  void gather_stored() {
    std::ranges::stable_partition(graph_.ops, [](const Op& op) { return op.as<op::Stored>(); });
    for (Op& op : graph_.ops) {
      if (op.as<op::Stored>()) op.site.loop = {};
    }
  }

  std::string copy_name(const Op& op) const {
    if (const auto* load = op.as<op::Load>()) {
      const bool cached = cache_.holds(std::get<RemoteId>(load->from));
      return std::string(cached ? kCacheRows : kWeightRows) + "from remote memory";
    }
    if (const auto* store = op.as<op::Store>()) {
      const bool cached = cache_.holds(std::get<RemoteId>(store->to));
      return std::string(cached ? kCacheRows : "indices ") + "to remote memory";
    }
    return op.as<op::Input>() ? "from host" : op.as<op::Output>() ? "to host" : "";
  }

  void name_rows() {
    for (Op& op : graph_.ops) {
      if (const std::string name = copy_name(op); !name.empty()) op.origin = {name, "transfer"};
      op.origin.name.insert(0, op.site.node < first_decode_node_ ? kPrefillRows : kDecodeRows);
    }
  }

  const Decoder& decoder_;
  const GenerationRequest& request_;
  const GenerationLayout& layout_;
  Graph graph_;
  RegionBuilder builder_;
  Weights weights_;
  Passes prompt_, steps_;
  Cache cache_;
  NodeId first_decode_node_;
};

}  // namespace

TensorId PassSite::positions(int64_t context) const {
  return builder.map(
      {builder.iota(DType::I32, passes.length, 1, 2), passes.position},
      [&](const Vals& v) { return call(Fn::Min, v[0] + v[1], static_cast<double>(context - 1)); });
}

GenerationGraph generation_graph(const Decoder& decoder, const GenerationRequest& request,
                                 const GenerationLayout& layout) {
  return Generator(decoder, request, layout).run();
}

}  // namespace quiltsim
