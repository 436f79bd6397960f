#include "compiler/decoders/onnx_probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/graph/evaluate.h"

namespace quiltsim {
namespace {

using Reals = std::vector<double>;

/// A mask that adds this much hides a key.
constexpr double kHidden = -1e4;
constexpr double kTolerance = 1e-3;
/// Scores get about this large, so that a cap on them shows.
constexpr double kScoreSize = 8;
constexpr int64_t kMostTriedElements = 1 << 16;

/// Evaluates a step's tensors on demand. Its tokens follow `past` positions.
class Trial {
 public:
  Trial(const OnnxStep& step, int64_t past) : step_(step), past_(past) {}

  const Tensor& set(TensorId tensor, const std::function<double(int64_t)>& element) {
    Tensor value(step_.graph.type(tensor), step_.graph.shape(tensor));
    for (int64_t k = 0; k < value.size(); ++k) value.set(k, scalar_of(value.type, element(k)));
    return values_[tensor] = std::move(value);
  }

  const Tensor& operator[](TensorId tensor) {
    if (values_.contains(tensor)) return values_.at(tensor);
    const Op& op = step_.maker(tensor);
    if (const auto* input = op.as<op::Input>()) {
      return set(tensor, [&](int64_t k) {
        const int64_t counted = k == 0 ? past_ - step_.sizes.past + 1 : 1;
        return static_cast<double>(input->name == kMaskInput       ? counted
                                   : input->name == kPositionInput ? past_ + k
                                                                   : 0);
      });
    }
    std::vector<Tensor> inputs;
    for (const TensorId input : op.inputs) inputs.push_back((*this)[input]);
    std::vector<Tensor> outputs = evaluate(step_.graph, op, inputs);
    for (size_t k = 0; k < outputs.size(); ++k) values_[op.outputs[k]] = std::move(outputs[k]);
    return values_.at(tensor);
  }

 private:
  const OnnxStep& step_;
  const int64_t past_;
  std::map<TensorId, Tensor> values_;
};

void require_plain(bool holds, const OnnxStep::Attention& layer, std::string_view what) {
  require(holds, "the attention that reads '{}.*' is not supported: {}", layer.name, what);
}

/// With scores of zero, each row shows its mask alone.
std::optional<int64_t> window_of(const OnnxStep& step, const OnnxStep::Attention& layer) {
  Trial trial(step, step.sizes.past);
  trial.set(layer.scores, [](int64_t) { return 0.0; });
  const Reals masked = trial[layer.masked].reals();
  const auto [batch, length, past] = step.sizes;
  const int64_t keys = past + length;
  require_plain(step.graph.shape(layer.masked).back() == keys, layer, "its softmax has sinks");
  const auto last_row = masked.begin() + (length - 1) * keys;
  const int64_t window = std::count(last_row, last_row + keys, 0.0);
  for (int64_t k = 0; k < std::ssize(masked); ++k) {
    const int64_t distance = past + k / keys % length - k % keys;
    require_plain(distance >= 0 && distance < window ? masked[k] == 0 : masked[k] <= kHidden, layer,
                  "it adds more to its scores than a causal mask and a sliding window");
  }
  return window < keys ? std::optional(window) : std::nullopt;
}

double scale_of(const OnnxStep& step, const OnnxStep::Attention& layer) {
  Trial trial(step, step.sizes.past);
  // Small scores pass through any cap as they are.
  const double element = 1.0 / 128;
  for (const TensorId tensor : {layer.queries, layer.keys})
    trial.set(tensor, [&](int64_t) { return element; });
  const double score = trial[layer.masked].at(step.sizes.past).real;
  return score / (element * element * static_cast<double>(step.graph.shape(layer.keys)[3]));
}

/// The model's own attention against the textbook's, on arbitrary values.
void compare(const OnnxStep& step, const OnnxStep::Attention& layer, const AttentionLayer& found) {
  const auto [batch, length, past] = step.sizes;
  const int64_t groups = step.graph.shape(layer.keys)[1], size = step.graph.shape(layer.keys)[3];
  const int64_t value_size = step.graph.shape(layer.values)[3];
  Trial trial(step, past);
  const auto arbitrary = [&](TensorId tensor, double most) {
    const auto element = [&](int64_t k) {
      return most * std::sin(static_cast<double>((k + tensor.value) * (k + 7) % 10007));
    };
    return trial.set(tensor, element).reals();
  };
  const Reals queries = arbitrary(layer.queries, kScoreSize / found.scale / std::sqrt(size));
  const std::array keys = {arbitrary(layer.past_keys, 1), arbitrary(layer.keys, 1)};
  const std::array values = {arbitrary(layer.past_values, 1), arbitrary(layer.values, 1)};
  const Reals result = trial[layer.result].reals();
  const int64_t rows = std::ssize(queries) / size;
  require_plain(rows % (groups * length) == 0 && std::ssize(result) == rows * value_size, layer,
                "its heads do not divide into groups");
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t group = row / (rows / groups), own = past + row % length;
    const auto at = [&, past = past, length = length](const std::array<Reals, 2>& parts,
                                                      int64_t key, int64_t width) {
      return key < past ? &parts[0][(group * past + key) * width]
                        : &parts[1][(group * length + key - past) * width];
    };
    Reals sums(value_size);
    double total = 0;
    for (int64_t key = std::max<int64_t>(0, own + 1 - found.window.value_or(own + 1)); key <= own;
         ++key) {
      const double* query = &queries[row * size];
      const double weight =
          std::exp(found.scale * std::inner_product(query, query + size, at(keys, key, size), 0.0));
      total += weight;
      for (int64_t k = 0; k < value_size; ++k) sums[k] += weight * at(values, key, value_size)[k];
    }
    for (int64_t k = 0; k < value_size; ++k) {
      require_plain(std::abs(sums[k] / total - result[row * value_size + k]) <= kTolerance, layer,
                    "it is no softmax of scaled products, as with a cap on its scores");
    }
  }
}

/// Lists all that the tokens meet on their way through a step: values where they are small and at
/// hand, and otherwise the names of weights.
class SideValues {
 public:
  SideValues(const OnnxStep& step, int64_t past)
      : step_(step), trial_(step, past), is_small_(step.graph.tensors.size()), seen_(is_small_) {
    const Table<TensorId, bool> needed = step.body_tensors();
    for (const Op& op : step.graph.ops) {
      if (!op.outputs.empty() && needed[op.outputs[0]]) require_rows(op);
      const auto* stored = op.as<op::Stored>();
      const auto small = [&](TensorId input) -> bool { return is_small_[input]; };
      for (const TensorId output : op.outputs) {
        const bool is_weight = stored && stored->external;
        const bool is_long = element_count(step.graph.shape(output)) > kMostTriedElements;
        is_small_[output] = !is_weight && (!is_long || !stored) && !step.follows_tokens[output] &&
                            std::ranges::all_of(op.inputs, small);
      }
    }
    for (const Op& op : step.graph.ops) {
      const auto is_cut = [&](const auto& layer) { return layer.result == op.outputs[0]; };
      if (op.outputs.empty() || !needed[op.outputs[0]] || !step.follows_tokens[op.outputs[0]] ||
          std::ranges::any_of(step.layers, is_cut))
        continue;
      for (const TensorId input : op.inputs) add(input);
    }
  }

  std::vector<std::variant<Tensor, std::string>> list;

 private:
  /// A table of positions must reach to the last.
  void require_rows(const Op& op) {
    const auto* compute = op.as<op::Compute>();
    const auto* lookup = compute ? std::get_if<op::Gather>(&compute->body) : nullptr;
    if (!lookup || !is_small_[op.inputs[1]]) return;
    const int64_t rows = compute->extents[lookup->axis];
    require(std::ranges::max(trial_[op.inputs[1]].integers()) < rows,
            "the prompt and the new tokens take more positions than the {} that node '{}' has",
            rows, op.origin.name);
  }

  void add(TensorId tensor) {
    if (step_.follows_tokens[tensor] || seen_[tensor]) return;
    seen_[tensor] = true;
    const Op& op = step_.maker(tensor);
    if (is_small_[tensor]) {
      list.emplace_back(trial_[tensor]);
    } else if (const auto* stored = op.as<op::Stored>()) {
      list.emplace_back(stored->name);
    } else {
      for (const TensorId input : op.inputs) add(input);
    }
  }

  const OnnxStep& step_;
  Trial trial_;
  Table<TensorId, bool> is_small_, seen_;
};

}  // namespace

std::vector<AttentionLayer> probe_attention(const OnnxStep& brief, const OnnxStep& full) {
  std::vector<AttentionLayer> layers;
  for (size_t k = 0; k < brief.layers.size(); ++k) {
    const OnnxStep::Attention& layer = brief.layers[k];
    AttentionLayer found{.name = layer.name, .window = window_of(brief, layer)};
    found.scale = scale_of(brief, layer);
    require_plain(found.scale > 0, layer, "its scale is not positive");
    compare(brief, layer, found);
    found.window = window_of(full, full.layers[k]);
    layers.push_back(found);
  }
  return layers;
}

void probe_positions(const OnnxStep& stand_in, const OnnxStep& full) {
  require(SideValues(full, full.sizes.past).list == SideValues(stand_in, full.sizes.past).list,
          "outside its attention, the model depends on the shape of its past; it must take its "
          "positions from {}, or from sums of {}",
          kPositionInput, kMaskInput);
}

}  // namespace quiltsim
