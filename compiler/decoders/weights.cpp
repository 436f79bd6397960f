#include "compiler/decoders/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "compiler/graph/patterns.h"
#include "compiler/graph/scales.h"
#include "compiler/scale/large_weights.h"
#include "compiler/scale/row_lookups.h"

namespace quiltsim {
namespace {

/// Operators' own constants of up to this size stay in SRAM.
constexpr Bytes kSmallConstant = 4096;

std::string without_suffix(const std::string& name) {
  return name.ends_with(kScalesSuffix) ? name.substr(0, name.size() - kScalesSuffix.size()) : name;
}

/// Each piece of a weight asks for the whole, which may have to be quantised first.
TensorSource remembered(TensorSource source) {
  if (!source) return source;
  struct Memory {
    std::once_flag once;
    Tensor tensor;
  };
  return [source = std::move(source), memory = std::make_shared<Memory>()] {
    std::call_once(memory->once, [&] { memory->tensor = source(); });
    return memory->tensor;
  };
}

CutWeights streamed_weights(const Graph& graph) {
  CutWeights weights(graph.tensors.size());
  for (const Op& op : graph.ops) {
    const auto* stored = op.as<op::Stored>();
    if (stored && stored->place == Place::Remote) weights[op.outputs[0]] = *stored;
  }
  return weights;
}

/// A weight's codes and scales, which live together.
struct Weight {
  std::string name;
  bool is_models = true;  ///< Otherwise it is an operator's own constant.
  std::vector<op::Stored*> parts;
  Bytes bytes = 0;
  bool is_table = true;  ///< Only some rows of it are ever read.
};

std::vector<Weight> list_weights(Graph& graph) {
  Table<TensorId, bool> read_whole(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (size_t k = takes_few_rows(graph, op) ? 1 : 0; k < op.inputs.size(); ++k)
      read_whole[op.inputs[k]] = true;
  }
  std::vector<Weight> weights;
  std::map<std::string, size_t> places;
  for (Op& op : graph.ops) {
    auto* stored = op.as<op::Stored>();
    if (!stored) continue;
    const TensorId tensor = op.outputs[0];
    if (element_count(graph.shape(tensor)) <= 1 ||
        (stored->name.empty() && graph.bytes(tensor) <= kSmallConstant))
      continue;
    const bool is_models = !stored->name.empty();
    if (!is_models) stored->name = fmt::format("constant {}", tensor.value);
    const auto [place, is_new] = places.emplace(without_suffix(stored->name), weights.size());
    if (is_new) weights.push_back({place->first, is_models});
    Weight& weight = weights[place->second];
    weight.parts.push_back(stored);
    weight.bytes += graph.bytes(tensor);
    weight.is_table = weight.is_table && !read_whole[tensor];
  }
  std::ranges::stable_sort(weights, {}, &Weight::is_table);
  return weights;
}

}  // namespace

TensorId Weights::shared(const std::string& key, const std::function<TensorId()>& make) {
  TensorId& tensor = shared_[key];
  if (!tensor.valid()) tensor = make();
  return tensor;
}

TensorId Weights::slab_of(TensorId stack, const SlabChoice& choice) {
  stacks_.insert(builder_.graph().tensors[stack].name);
  choices_[builder_.site.node] = choice;
  const Shape shape = builder_.shape(stack);
  return builder_.reshape(builder_.slice(stack, 0, 0, 1), {shape.begin() + 1, shape.end()});
}

bool Weights::is_stacked(const std::string& name) const {
  return stacks_.contains(without_suffix(name.substr(0, name.find('['))));
}

Weights::Sizes Weights::sizes() const {
  const Graph& graph = builder_.graph();
  Sizes sizes;
  for (const Op& op : graph.ops) {
    const auto* stored = op.as<op::Stored>();
    if (!stored || stored->name.empty() || element_count(graph.shape(op.outputs[0])) <= 1) continue;
    sizes.all += graph.bytes(op.outputs[0]);
    sizes.stacked += is_stacked(stored->name) ? graph.bytes(op.outputs[0]) : 0;
  }
  return sizes;
}

Bytes Weights::choose_places(const StreamingOptions& options) {
  const std::vector<Weight> weights = list_weights(builder_.graph());
  std::vector<std::optional<Place>> places(weights.size());
  for (const auto& [pattern, place] : options.places) {
    Patterns names("--place", {pattern});
    for (size_t k = 0; k < weights.size(); ++k) {
      if (names.match(weights[k].name)) places[k] = place;
    }
    names.match("cache");
    names.require_all_used("weights, nor 'cache'");
  }
  Bytes room = options.room, resident = 0;
  for (size_t k = 0; k < weights.size(); ++k)
    room -= places[k] == Place::Sram ? weights[k].bytes : 0;
  for (size_t k = 0; k < weights.size(); ++k) {
    const Weight& weight = weights[k];
    const bool fits = !places[k] && !is_stacked(weight.name) && weight.bytes <= room;
    if (fits) room -= weight.bytes;
    if (fits || places[k] == Place::Sram) {
      resident += weight.is_models ? weight.bytes : 0;
    } else {
      for (op::Stored* part : weight.parts) part->place = Place::Remote;
    }
  }
  return resident;
}

void Weights::cut_into_pieces(Bytes piece_bytes) {
  Graph& graph = builder_.graph();
  CutWeights weights = streamed_weights(graph);
  for (std::optional<op::Stored>& weight : weights) {
    if (weight) weight->source = remembered(weight->source);
  }
  const auto cut = [&](const Op& op) {
    if (!op.as<op::Compute>() || !std::holds_alternative<op::Product>(op.as<op::Compute>()->body))
      return false;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const TensorId input = op.inputs[k];
      if (!weights[input]) continue;
      const Bytes bytes =
          graph.bytes(input) / (is_stacked(weights[input]->name) ? graph.shape(input)[0] : 1);
      const auto piece = [&](int64_t whole) -> int64_t {
        return std::bit_floor<std::uint64_t>(std::max<int64_t>(1, whole * piece_bytes / bytes));
      };
      if (bytes > piece_bytes && add_in_pieces(builder_, op, k, weights, piece)) return true;
    }
    return false;
  };
  for (Op& op : std::exchange(graph.ops, {})) {
    if (!cut(op)) graph.ops.push_back(std::move(op));
  }
}

void Weights::add_loads() {
  Graph& graph = builder_.graph();
  const CutWeights weights = streamed_weights(graph);
  std::map<std::string, RemoteId> homes;
  const auto home_of = [&](TensorId tensor) {
    const auto& [type, shape, name] = graph.tensors[tensor];
    const op::Stored& stored = *weights[tensor];
    RemoteId& home = homes[fmt::format("{} {} {}", stored.name, name_of(type), to_string(shape))];
    if (!home.valid())
      home = graph.execution.remotes.add({stored.name, type, shape, stored.source});
    return home;
  };
  const auto load = [&](TensorId tensor, const Op& reader) {
    TensorInfo info = graph.tensors[tensor];
    op::Load load{.from = home_of(tensor), .window = {{std::vector<Index>(info.shape.size())}}};
    if (is_stacked(weights[tensor]->name)) {
      const SlabChoice& choice = choices_.at(reader.site.node);
      info.shape[0] = 1;
      if (const auto* slab = std::get_if<Index>(&choice)) {
        load.window->starts[0] = *slab;
      } else {
        load = {.from = load.from, .rows = std::get<RemoteId>(choice)};
      }
    }
    builder_.follow(reader);
    return builder_.add(load, {}, {info})[0];
  };
  for (Op& op : std::exchange(graph.ops, {})) {
    if (!op.inputs.empty() && weights[op.inputs[0]] && takes_few_rows(graph, op)) {
      add_row_fetch(graph, op, home_of(op.inputs[0]));
      continue;
    }
    for (TensorId& input : op.inputs) {
      if (weights[input]) input = load(input, op);
    }
    graph.ops.push_back(std::move(op));
  }
}

Bytes Weights::stream(const StreamingOptions& options) {
  const Bytes resident = choose_places(options);
  cut_into_pieces(options.piece_bytes);
  add_loads();
  return resident;
}

}  // namespace quiltsim
