#include "compiler/passes/order_for_memory.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

using Order = std::vector<int32_t>;

/// Another order must save at least this share, since the model's own keeps equal layers alike.
constexpr double kLeastSaving = 0.05;

/// Stored tensors take their room whatever the order.
Bytes bytes_of(const Graph& graph, const Op& op, TensorId output) {
  return op.as<op::Stored>() ? 0 : graph.bytes(output);
}

Bytes peak_of(const Graph& graph, const Order& order) {
  Table<TensorId, Bytes> unseen(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (const TensorId output : op.outputs) unseen[output] = bytes_of(graph, op, output);
  }
  const Table<TensorId, Bytes> sizes = unseen;
  Bytes live = 0;
  Bytes peak = 0;
  for (auto position = order.rbegin(); position != order.rend(); ++position) {
    const Op& op = graph.ops[*position];
    for (const auto* tensors : {&op.inputs, &op.outputs}) {
      for (const TensorId tensor : *tensors) live += std::exchange(unseen[tensor], 0);
    }
    peak = std::max(peak, live);
    for (const TensorId output : op.outputs) live -= sizes[output];
  }
  return peak;
}

/// For each op, those that make its inputs. As in Sethi and Ullman's order for trees, the one that
/// needs the most beyond its own result comes first; but sums come last, beside the op that
/// combines them.
std::vector<Order> ranked_makers(const Graph& graph) {
  const Table<TensorId, int32_t> makers = producers(graph);
  std::vector<Order> ranked;
  std::vector<Bytes> needs, results;
  for (const Op& op : graph.ops) {
    Order& own = ranked.emplace_back();
    for (const TensorId input : op.inputs) own.push_back(makers[input]);
    std::ranges::stable_sort(own, std::greater{}, [&](int32_t k) {
      const auto* compute = graph.ops[k].as<op::Compute>();
      return std::pair(!compute || !can_share_reduction(*compute), needs[k] - results[k]);
    });
    Bytes held = 0, need = 0, result = 0;
    for (const int32_t maker : own) {
      need = std::max(need, held + needs[maker]);
      held += results[maker];
    }
    for (const TensorId output : op.outputs) result += bytes_of(graph, op, output);
    needs.push_back(std::max(need, held + result));
    results.push_back(result);
  }
  return ranked;
}

/// Inputs and outputs keep their order, which numbers the host's streams.
Order depth_first(const Graph& graph) {
  const std::vector<Order> makers = ranked_makers(graph);
  std::vector<bool> seen(graph.ops.size());
  Order order;
  std::vector<std::pair<int32_t, size_t>> path;
  const auto enter = [&](int32_t position) {
    if (!seen[position]) path.emplace_back(position, 0);
    seen[position] = true;
  };
  for (const bool sources : {true, false}) {
    for (int32_t position = 0; position < std::ssize(graph.ops); ++position) {
      const Op& op = graph.ops[position];
      if (sources ? !op.as<op::Compute>() && op.inputs.empty() : op.has_effect()) enter(position);
      while (!path.empty()) {
        const auto [current, next] = path.back();
        if (next < makers[current].size()) {
          ++path.back().second;
          enter(makers[current][next]);
        } else {
          order.push_back(current);
          path.pop_back();
        }
      }
    }
  }
  return order;
}

}  // namespace

void order_for_memory(Graph& graph) {
  const bool is_free = std::ranges::all_of(graph.ops, [&](const Op& op) {
    return op.site.runs_with(graph.ops[0].site) && op.site.pass == Pass::Forward &&
           (op.as<op::Compute>() || op.as<op::Stored>() || op.as<op::Input>() ||
            op.as<op::Output>());
  });
  if (!is_free) return;
  Order given(graph.ops.size());
  std::iota(given.begin(), given.end(), 0);
  const Order order = depth_first(graph);
  if (static_cast<double>(peak_of(graph, order)) >=
      (1 - kLeastSaving) * static_cast<double>(peak_of(graph, given)))
    return;
  std::vector<Op> ops = std::exchange(graph.ops, {});
  for (const int32_t position : order) graph.ops.push_back(std::move(ops[position]));
}

}  // namespace quiltsim
