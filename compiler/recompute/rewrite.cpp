#include "compiler/recompute/rewrite.h"

#include <algorithm>
#include <utility>

#include "compiler/training/schedule.h"

namespace quiltsim {
namespace {

bool any_of(const Table<TensorId, bool>& flags, const std::vector<TensorId>& tensors) {
  return std::ranges::any_of(tensors, [&](TensorId tensor) { return flags[tensor]; });
}

class Rewriter {
 public:
  Rewriter(Graph& graph, const Repeats& repeats)
      : graph_(graph),
        repeats_(repeats),
        made_at_(producers(graph)),
        roots_(view_roots(graph)),
        dropped_(graph.tensors.size()),
        copies_(graph.tensors.size()),
        copied_(graph.ops.size()),
        needed_at_(graph.ops.size()),
        originals_(std::exchange(graph.ops, {})) {
    for (size_t position = 0; position < originals_.size(); ++position) {
      const Op& op = originals_[position];
      const bool follows = op.is_view() && !is_late(op) && dropped_[op.inputs[0]];
      for (const TensorId output : op.outputs) dropped_[output] = repeats[position] != 0 || follows;
    }
  }

  void run() {
    for (const Op& op : originals_) {
      if (is_late(op)) add_segment(op);
      graph_.ops.push_back(is_late(op) ? redirected(op) : op);
      if (is_late(op) && is_step(op)) ++now_;
    }
  }

 private:
  Op redirected(Op op) const {
    for (TensorId& input : op.inputs) {
      if (dropped_[input]) input = copies_[input];
    }
    return op;
  }

  void add_segment(const Op& reader) {
    std::vector<int32_t> needed;
    const auto demand_inputs = [&](const Op& op) {
      for (const TensorId input : op.inputs) {
        if (!dropped_[input]) continue;
        const int32_t root = made_at_[roots_[input]];
        if (now_ - std::exchange(needed_at_[root], now_) > kLongestWait &&
            repeats_[root] == kAsNeeded) {
          for (const TensorId stale : std::exchange(copied_[root], {})) copies_[stale] = {};
        }
        if (copies_[input].valid()) continue;
        needed.push_back(made_at_[input]);
        for (const TensorId output : originals_[needed.back()].outputs) {
          copies_[output] = graph_.tensors.add(graph_.tensors[output]);
          copied_[root].push_back(output);
        }
      }
    };
    demand_inputs(reader);
    for (size_t next = 0; next < needed.size(); ++next) demand_inputs(originals_[needed[next]]);
    std::ranges::sort(needed);
    if (std::ranges::any_of(needed, [&](int32_t k) { return !originals_[k].is_view(); }))
      ++segment_;
    for (const int32_t position : needed) {
      Op copy = redirected(originals_[position]);
      for (TensorId& output : copy.outputs) output = copies_[output];
      copy.site.pass = Pass::Recompute;
      copy.site.segment = segment_;
      graph_.ops.push_back(std::move(copy));
    }
  }

  Graph& graph_;
  const Repeats& repeats_;
  Table<TensorId, int32_t> made_at_;
  Table<TensorId, TensorId> roots_;
  Table<TensorId, bool> dropped_;
  Table<TensorId, TensorId> copies_;
  /// For each op: its results and their views that have copies, and when one was last needed.
  std::vector<std::vector<TensorId>> copied_;
  std::vector<int32_t> needed_at_;
  std::vector<Op> originals_;
  int32_t now_ = 0;  ///< The late steps so far.
  int32_t segment_ = -1;
};

}  // namespace

Repeats repeatable_ops(const TrainingGraph& training) {
  const Graph& graph = training.graph;
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, bool> assigned(graph.tensors.size()), advanced(graph.tensors.size());
  for (const Op& op : graph.ops) {
    if (!op.as<op::Assign>()) continue;
    for (const TensorId input : op.inputs) assigned[roots[input]] = true;
    advanced[op.inputs[0]] = !is_late(op);
  }
  Table<TensorId, bool> varies = assigned;
  for (const Op& op : graph.ops) {
    if (!op.as<op::Input>() && !any_of(varies, op.inputs)) continue;
    for (const TensorId output : op.outputs) varies[output] = true;
  }
  Table<TensorId, bool> leads(graph.tensors.size());
  for (const TensorId objective : training.objectives) leads[objective] = true;
  Repeats repeatable(graph.ops.size());
  for (size_t position = graph.ops.size(); position-- > 0;) {
    const Op& op = graph.ops[position];
    if (!any_of(leads, op.outputs)) continue;
    for (const TensorId input : op.inputs) leads[input] = true;
    repeatable[position] =
        !op.is_view() && any_of(varies, op.inputs) && !any_of(assigned, op.outputs) &&
        std::ranges::none_of(op.inputs, [&](TensorId input) { return advanced[roots[input]]; });
  }
  return repeatable;
}

Graph recompute(Graph graph, const Repeats& repeats) {
  Rewriter(graph, repeats).run();
  place_updates(graph);  // A repeat may be the new last reader of a weight.
  verify(graph);
  return graph;
}

Bytes stashed_bytes(const Graph& graph) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, bool> waiting(graph.tensors.size());
  Bytes total = 0;
  for (const Op& op : graph.ops) {
    if (op.site.pass == Pass::Forward) {
      for (const TensorId output : op.outputs) waiting[output] = !op.as<op::Stored>();
      continue;
    }
    for (const TensorId input : op.inputs) {
      const TensorId root = roots[input];
      if (waiting[root]) total += graph.bytes(root);
      waiting[root] = false;
    }
  }
  return total;
}

}  // namespace quiltsim
