#include "compiler/training/parameters.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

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
  std::set<std::string_view> layer_kinds;
  for (const Op& op : graph.ops) {
    if (!is_element_wise(op)) layer_kinds.insert(op.origin.kind);
  }
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, bool> feeds(graph.tensors.size());
  for (const Op& op : graph.ops) {
    if (op.is_view() || !layer_kinds.contains(op.origin.kind)) continue;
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
            "parameter. Pass --freeze '{0}', or --train '{0}' to train it",
            name);
    return tensor;
  };
}

/// Why an initializer is not trained by default, or nothing.
std::string_view default_reason(const op::Stored& stored, const Shape& shape, bool feeds_layer) {
  if (shape.empty()) return "scalar";
  if (!feeds_layer && is_exporter_name(stored.name)) return "exporter's constant";
  return is_mask(stored, feeds_layer) ? "mask" : "";
}

/// Remembers which patterns have matched, so that a misspelt one is noticed.
class Patterns {
 public:
  Patterns(std::string_view option, const std::vector<std::string>& patterns)
      : option_(option), patterns_(patterns), used_(patterns.size()) {}

  bool match(const std::string& name) {
    bool any = false;
    for (size_t k = 0; k < patterns_.size(); ++k) {
      if (patterns_[k] == name || fnmatch(patterns_[k].c_str(), name.c_str(), 0) == 0) {
        used_[k] = any = true;
      }
    }
    return any;
  }

  void require_all_used() const {
    for (size_t k = 0; k < patterns_.size(); ++k) {
      require(used_[k], "{} '{}' matches none of the model's float initializers", option_,
              patterns_[k]);
    }
  }

 private:
  std::string_view option_;
  const std::vector<std::string>& patterns_;
  std::vector<bool> used_;
};

}  // namespace

ParameterChoice choose_parameters(Graph& graph, const TrainingOptions& options) {
  const Table<TensorId, bool> feeds_layer = feeds_layers(graph);
  std::set<std::string> statistics(options.statistics.begin(), options.statistics.end());
  for (const Op& op : graph.ops) {
    if (op.as<op::Assign>()) statistics.insert(graph.tensors[op.inputs[0]].name);
  }
  Patterns train("--train", options.train), freeze("--freeze", options.freeze);
  ParameterChoice choice;
  for (Op& op : graph.ops) {
    auto* stored = op.as<op::Stored>();
    if (!stored || stored->name.empty() || !is_float(graph.type(op.outputs[0]))) continue;
    const TensorId weight = op.outputs[0];
    const bool added = train.match(stored->name);
    const bool removed = freeze.match(stored->name);
    const std::string_view reason =
        statistics.contains(stored->name) ? kStatistic
        : added                           ? ""
        : removed                         ? "--freeze"
                  : default_reason(*stored, graph.shape(weight), feeds_layer[weight]);
    if (reason.empty()) {
      if (stored->external && !added && !feeds_layer[weight]) refuse_hidden_mask(*stored);
      choice.trained.push_back({stored->name, weight});
    } else {
      choice.frozen.push_back({stored->name, std::string(reason)});
    }
  }
  train.require_all_used();
  freeze.require_all_used();
  return choice;
}

}  // namespace quiltsim
