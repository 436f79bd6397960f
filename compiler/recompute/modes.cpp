#include "compiler/recompute/modes.h"

#include <algorithm>
#include <cmath>

namespace quiltsim {
namespace {

/// The positions of the ops that make the checkpoints and the stages' inputs.
std::vector<int32_t> kept_positions(const Graph& graph, const RecomputeOptions& options) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  const Table<TensorId, int32_t> made_at = producers(graph);
  std::vector<TensorId> tensors = options.stage_inputs;
  for (const std::string& name : options.checkpoints) {
    const size_t before = tensors.size();
    for (const Op& op : graph.ops) {
      for (const TensorId output : op.outputs) {
        if (!is_late(op) && !name.empty() && graph.tensors[output].name == name) {
          tensors.push_back(output);
        }
      }
    }
    require(tensors.size() > before, "--checkpoint: the forward pass computes no tensor named '{}'",
            name);
  }
  std::vector<int32_t> positions;
  for (const TensorId tensor : tensors) positions.push_back(made_at[roots[tensor]]);
  return positions;
}

/// A repeatable op, and how long the others await its results.
struct Span {
  int32_t position = 0;
  int64_t end = 0;  ///< The number of its last reader among these ops, or its own plus one.
  Bytes bytes = 0;
};

std::vector<Span> forward_spans(const Graph& graph, const Repeats& repeatable) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, int64_t> span_of(graph.tensors.size(), -1);
  std::vector<Span> spans;
  for (int32_t position = 0; position < std::ssize(graph.ops); ++position) {
    if (!repeatable[position]) continue;
    const int64_t number = std::ssize(spans);
    Span span{position, number + 1};
    for (const TensorId input : graph.ops[position].inputs) {
      if (span_of[roots[input]] >= 0) spans[span_of[roots[input]]].end = number;
    }
    for (const TensorId output : graph.ops[position].outputs) {
      span_of[output] = number;
      span.bytes += graph.bytes(output);
    }
    spans.push_back(span);
  }
  return spans;
}

/// In each interval, keeps the awaited ops at the moment when they hold the fewest bytes.
void keep_narrowest_cuts(const std::vector<Span>& spans, Repeats& repeats) {
  std::vector<Bytes> awaited(spans.size() + 1);
  for (size_t k = 0; k < spans.size(); ++k) {
    awaited[k] += spans[k].bytes + (k > 0 ? awaited[k - 1] : 0);
    awaited[spans[k].end] -= spans[k].bytes;
  }
  std::vector<int64_t> cuts;
  auto first = awaited.begin();
  for (const int64_t width : standard_intervals(std::ssize(spans))) {
    cuts.push_back(std::min_element(first, first + width) - awaited.begin());
    first += width;
  }
  for (int64_t k = 0; k < std::ssize(spans); ++k) {
    const auto cut = std::ranges::lower_bound(cuts, k);
    if (cut != cuts.end() && *cut < spans[k].end) repeats[spans[k].position] = false;
  }
}

}  // namespace

std::vector<int64_t> standard_intervals(int64_t count) {
  const auto root = static_cast<int64_t>(std::sqrt(2.0 * static_cast<double>(count)));
  std::vector<int64_t> widths;
  for (int64_t width = 3 * (root - 1) / 4; count > 0; --width) {
    widths.push_back(std::clamp<int64_t>(width, 1, count));
    count -= widths.back();
  }
  return widths;
}

Repeats candidate_ops(const TrainingGraph& training, const RecomputeOptions& options) {
  Repeats candidates = repeatable_ops(training);
  for (const int32_t position : kept_positions(training.graph, options)) {
    candidates[position] = false;
  }
  return candidates;
}

Repeats fixed_repeats(const TrainingGraph& training, const RecomputeOptions& options) {
  const Graph& graph = training.graph;
  Repeats repeats = candidate_ops(training, options);
  switch (options.mode) {
    case RecomputeMode::None:
    case RecomputeMode::Auto:
      return Repeats(graph.ops.size());
    case RecomputeMode::NormOnly:
      for (size_t k = 0; k < repeats.size(); ++k) {
        repeats[k] = repeats[k] && graph.ops[k].as<op::Norm>();
      }
      break;
    case RecomputeMode::Standard:
      keep_narrowest_cuts(forward_spans(graph, repeatable_ops(training)), repeats);
      break;
    case RecomputeMode::Pipeline:
      require(!options.stage_inputs.empty(),
              "--recompute pipeline needs a pipeline: give --pipeline-stages 2 or more");
      [[fallthrough]];
    case RecomputeMode::All:
      // What follows the last checkpoint is needed at once, so dropping it would save nothing.
      if (const auto kept = kept_positions(graph, options); !kept.empty()) {
        std::fill(repeats.begin() + std::ranges::max(kept), repeats.end(), false);
      }
      break;
  }
  return repeats;
}

}  // namespace quiltsim
