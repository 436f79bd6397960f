#include "compiler/training/parameters.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "compiler/graph/patterns.h"
#include "compiler/graph/shell_word.h"

namespace quiltsim {
namespace {

constexpr std::string_view kStatistic = "running statistic";

/// PyTorch's exporters name a constant with a number, or after the op that they folded into it.
bool is_exporter_name(const std::string& name) {
  constexpr size_t kLongest = 1024;  // std::regex recurses on each character.
  static const std::regex pattern(
      R"((_?val_|_v_|onnx::\w+_|.*/Constant(_\d+)?_output_)?\d+|)"
      R"((_to_copy|add|arange|cat|clone|convert_element_type|cos|div|embedding|exp|expand|full|index|)"
      R"(masked_fill|mul|permute|pow|repeat|reshape|select|sin|slice|squeeze|stack|sub|to|transpose|)"
      R"(tril|triu|unsqueeze|view|where)(_\d+)?)");
  return name.size() <= kLongest && std::regex_match(name, pattern);
}

bool is_element_wise(const Op& op) {
  const auto* compute = op.as<op::Compute>();
  if (!compute) return !op.as<op::Norm>() && !op.as<op::Softmax>() && !op.as<op::Concat>();
  return std::holds_alternative<Expr>(compute->body) && compute->reduced.empty();
}

/// The tensors that some node reads which is not element-wise. Whole nodes are judged, because a
/// convolution adds its bias with an element-wise op.
Table<TensorId, bool> feeds_layers(const Graph& graph) {
  std::set<NodeId> layers;
  for (const Op& op : graph.ops) {
    if (!is_element_wise(op)) layers.insert(op.site.node);
  }
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, bool> feeds(graph.tensors.size());
  for (const Op& op : graph.ops) {
    if (op.is_view() || !layers.contains(op.site.node)) continue;
    for (const TensorId input : op.inputs) feeds[roots[input]] = true;
  }
  return feeds;
}

bool holds_extremes(const Tensor& tensor) {
  if (!is_float(tensor.type)) return false;
  const double largest = std::min(largest_finite(tensor.type), largest_finite(DType::F32));
  return std::ranges::any_of(tensor.reals(),
                             [&](double value) { return std::abs(value) >= largest; });
}

/// The answer is the same with and without values, so it never depends on a weight file. A layer's
/// own weights are not read either, so that timing-only work stays quick.
bool is_mask(const op::Stored& stored, bool feeds_layer) {
  if (stored.known) return holds_extremes(*stored.known);
  if (feeds_layer || !stored.source) return false;
  if (!stored.external) return holds_extremes(stored.source());
  return fnmatch("*mask", stored.name.c_str(), FNM_CASEFOLD) == 0;
}

/// A mask that its name did not give away must not be trained unnoticed.
void refuse_hidden_mask(op::Stored& stored) {
  stored.source = [source = stored.source, name = stored.name] {
    Tensor tensor = source();
    require(!holds_extremes(tensor),
            "'{0}' holds a mask's values, but lies in a weight file, so it was taken for a "
            "parameter. Pass --freeze {1}, or --train {1} to train it",
            name, shell_word(name));
    return tensor;
  };
}

/// Why an initializer is not trained by default, or nothing.
std::string_view default_reason(const op::Stored& stored, const Shape& shape, bool feeds_layer) {
  if (shape.empty()) return "scalar";
  if (!feeds_layer && is_exporter_name(stored.name)) return "exporter's constant";
  return is_mask(stored, feeds_layer) ? "mask" : "";
}

bool is_plainly_a_weight(const std::string& name, const Shape& shape, bool feeds_layer) {
  return !shape.empty() && (feeds_layer || name.ends_with("weight") || name.ends_with("bias"));
}

class Chooser {
 public:
  Chooser(Graph& graph, const TrainingOptions& options)
      : graph_(graph),
        options_(options),
        feeds_layer_(feeds_layers(graph)),
        statistics_(options.statistics.begin(), options.statistics.end()),
        train_("--train", options.train),
        freeze_("--freeze", options.freeze) {
    for (const Op& op : graph.ops) {
      if (op.as<op::Assign>()) statistics_.insert(graph.tensors[op.inputs[0]].name);
    }
  }

  ParameterChoice run() && {
    for (Op& op : graph_.ops) {
      auto* stored = op.as<op::Stored>();
      if (!stored || stored->name.empty()) continue;
      if (const DType type = graph_.type(op.outputs[0]); !is_float(type) || is_narrow(type))
        continue;
      const std::string_view reason = reason_to_freeze(*stored, op.outputs[0]);
      if (reason.empty()) {
        choice_.trained.push_back({stored->name, op.outputs[0]});
      } else {
        choice_.frozen.push_back({stored->name, std::string(reason)});
      }
    }
    const std::vector<TensorNote> open = note_doubts();
    train_.require_all_used("float initializers");
    freeze_.require_all_used("float initializers");
    if (options_.refuses_open_questions && !open.empty()) refuse_open(open);
    return std::move(choice_);
  }

 private:
  /// Nothing for a tensor that is trained.
  std::string_view reason_to_freeze(op::Stored& stored, TensorId weight) {
    const bool added = train_.match(stored.name);
    const bool removed = freeze_.match(stored.name);
    if (statistics_.contains(stored.name)) return kStatistic;
    if (added || removed) return added ? "" : "--freeze";
    const auto record = options_.records.find(stored.name);
    switch (record == options_.records.end() ? TensorRole::Unknown : record->second.role) {
      case TensorRole::Parameter:
        return "";
      case TensorRole::Buffer:
        return "buffer";
      case TensorRole::Constant:
        return "exporter's constant";
      default:
        return guess(stored, weight);
    }
  }

  std::string_view guess(op::Stored& stored, TensorId weight) {
    const Shape& shape = graph_.shape(weight);
    const bool feeds_layer = feeds_layer_[weight];
    const std::string_view reason = default_reason(stored, shape, feeds_layer);
    if (reason.empty() && stored.external && !feeds_layer) refuse_hidden_mask(stored);
    if (!options_.records.contains(stored.name) &&
        !(reason.empty() && is_plainly_a_weight(stored.name, shape, feeds_layer))) {
      choice_.guesses.push_back(
          {stored.name, reason.empty() ? "trained" : fmt::format("frozen: {}", reason)});
    }
    return reason;
  }

  /// Returns the questions that stay open. A pattern that names a tensor settles it.
  std::vector<TensorNote> note_doubts() {
    std::vector<TensorNote> open;
    for (const auto& [name, record] : options_.records) {
      if (record.doubt == Doubt::None) continue;
      const bool added = train_.match(name);
      if (freeze_.match(name) || added) continue;
      choice_.guesses.push_back({name, record.reason});
      if (record.doubt == Doubt::Open) open.push_back(choice_.guesses.back());
    }
    return open;
  }

  [[noreturn]] static void refuse_open(const std::vector<TensorNote>& open) {
    constexpr size_t kShown = 5;
    std::string list;
    for (size_t k = 0; k < std::min(open.size(), kShown); ++k) {
      list += fmt::format("\n  '{}': {}", open[k].name, open[k].reason);
    }
    if (open.size() > kShown) list += fmt::format("\n  and {} more", open.size() - kShown);
    refuse(
        "this export would not train as its model does:{}\nExport it again with optimize=False, "
        "or with dynamo=False, training=torch.onnx.TrainingMode.TRAINING and "
        "do_constant_folding=False. To train the file as it is, match each of these names with "
        "--train or --freeze, as in --train {}",
        list, shell_word(open[0].name));
  }

  Graph& graph_;
  const TrainingOptions& options_;
  Table<TensorId, bool> feeds_layer_;
  std::set<std::string> statistics_;
  Patterns train_, freeze_;
  ParameterChoice choice_;
};

}  // namespace

ParameterChoice choose_parameters(Graph& graph, const TrainingOptions& options) {
  return Chooser(graph, options).run();
}

}  // namespace quiltsim
