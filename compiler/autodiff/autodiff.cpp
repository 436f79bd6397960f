#include "compiler/autodiff/autodiff.h"

#include <algorithm>
#include <numeric>

#include "compiler/autodiff/gradient_sum.h"
#include "compiler/autodiff/rules.h"

namespace quiltsim {
namespace {

std::vector<bool> look_up(const Table<TensorId, bool>& flags,
                          const std::vector<TensorId>& tensors) {
  std::vector<bool> found;
  for (const TensorId tensor : tensors) found.push_back(flags[tensor]);
  return found;
}

/// The tensors from which gradients flow to a wanted one.
Table<TensorId, bool> active_tensors(const Graph& graph, const std::vector<TensorId>& wanted) {
  Table<TensorId, bool> active(graph.tensors.size());
  for (const TensorId tensor : wanted) active[tensor] = true;
  for (const Op& op : graph.ops) {
    const std::vector<bool> reads = look_up(active, op.inputs);
    if (std::ranges::count(reads, true) == 0) continue;
    const auto* compute = op.as<op::Compute>();
    const auto* expr = compute ? std::get_if<Expr>(&compute->body) : nullptr;
    const std::vector<bool> nodes = expr ? active_nodes(*expr, reads) : std::vector<bool>{};
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      if (!expr || nodes[expr->results[k].node]) active[op.outputs[k]] = true;
    }
  }
  return active;
}

/// Sorts the ops by `places`, keeping the order of equal ones.
void reorder(std::vector<Op>& ops, const std::vector<size_t>& places) {
  std::vector<size_t> order(ops.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t position) { return places[position]; });
  std::vector<Op> sorted;
  for (const size_t position : order) sorted.push_back(std::move(ops[position]));
  ops = std::move(sorted);
}

Stamp backward_of(const Op& forward) {
  return {{forward.origin.name, forward.origin.kind}, {forward.site.node, Pass::Backward}};
}

}  // namespace

std::vector<TensorId> differentiate(Graph& graph, const std::vector<Seed>& seeds,
                                    const std::vector<TensorId>& wanted, PoolTies ties) {
  const Table<TensorId, bool> active = active_tensors(graph, wanted);
  const Table<TensorId, int32_t> made_at = producers(graph);
  const size_t forward_count = graph.ops.size();
  std::vector<size_t> places(forward_count);
  std::iota(places.begin(), places.end(), 0);
  Table<TensorId, GradientSum> sums(graph.tensors.size());
  Builder builder(graph);
  const auto finish = [&](TensorId tensor) {
    return sums[tensor].finish(builder, builder.shape(tensor));
  };

  for (const auto& [tensor, gradient] : seeds) {
    builder.follow(backward_of(graph.ops[made_at[tensor]]));
    if (active[tensor]) sums[tensor].add(builder, gradient);
  }
  for (size_t position = forward_count; position-- > 0;) {
    const Op op = graph.ops[position];  // A copy, because the list grows.
    Backward backward{builder, op, {}, look_up(active, op.inputs), ties};
    for (const TensorId output : op.outputs) backward.output_gradients.push_back(finish(output));
    if (std::ranges::any_of(backward.output_gradients, &TensorId::valid) &&
        std::ranges::count(backward.wanted, true) != 0) {
      builder.follow(backward_of(op));
      backward.give = [&](size_t input, TensorId term) {
        sums[op.inputs[input]].add(builder, term);
      };
      if (op.as<op::Slice>()) {
        sums[op.inputs[0]].add_slice(builder, op, backward.output_gradients[0]);
      } else {
        grow_gradient(backward);
      }
    }
    while (places.size() < graph.ops.size()) {
      const bool forward = graph.ops[places.size()].site.pass == Pass::Forward;
      places.push_back(forward ? position : forward_count);
    }
  }
  reorder(graph.ops, places);

  std::vector<TensorId> gradients;
  for (const TensorId tensor : wanted) gradients.push_back(finish(tensor));
  return gradients;
}

}  // namespace quiltsim
