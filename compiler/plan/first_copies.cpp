#include "compiler/plan/first_copies.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/graph/loops.h"
#include "vertices/lanes.h"

namespace quiltsim {

std::vector<size_t> planning_order(const Graph& graph, LoopId leading_loop) {
  std::vector<size_t> order(graph.ops.size());
  std::iota(order.begin(), order.end(), 0);
  if (!leading_loop.valid()) return order;
  std::vector<bool> leads(order.size());
  Table<TensorId, bool> needed(graph.tensors.size());
  for (size_t position = order.size(); position-- > 0;) {
    const Op& op = graph.ops[position];
    leads[position] =
        std::ranges::count(nest_of(graph.loops, op.site.loop), leading_loop) > 0 ||
        std::ranges::any_of(op.outputs, [&](TensorId output) -> bool { return needed[output]; });
    if (!leads[position] || op.as<op::Deferred>()) continue;
    for (const TensorId input : op.inputs) needed[input] = true;
  }
  std::ranges::stable_partition(order, [&](size_t position) -> bool { return leads[position]; });
  return order;
}

std::map<TensorId, TensorId> first_copies_of(const Graph& graph, const Machine& machine,
                                             LoopId leading_loop) {
  std::map<TensorId, TensorId> firsts;
  std::map<Endpoint, TensorId> seen;
  const bool leads = leading_loop.valid();
  if (!leads && machine.remote.burst_bytes <= kWordBytes &&
      machine.exchange.instruction_cycles <= 1)
    return firsts;
  for (const size_t position : planning_order(graph, leading_loop)) {
    const Op& op = graph.ops[position];
    if (const auto* store = op.as<op::Store>()) seen.try_emplace(store->to, op.inputs[0]);
    const auto* load = op.as<op::Load>();
    if (!load || port_of(load->from) != Port::Remote || (load->rows && !leads)) continue;
    const auto [first, is_new] = seen.try_emplace(load->from, op.outputs[0]);
    if (!is_new) firsts[op.outputs[0]] = first->second;
  }
  return firsts;
}

const Placement* placement_like(const Placement* first, const Shape& shape, Planner& planner) {
  if (!first || first->layout.shape.size() != shape.size()) return nullptr;
  const Layout& like = first->layout;
  if (like.shape == shape) return first;
  return planner.spread_for({like.type, shape}, {like.lane, like.group}, shape, 0);
}

std::set<TensorId> row_copies_of(const Graph& graph, LoopId leading_loop) {
  std::set<TensorId> copies;
  if (!leading_loop.valid()) return copies;
  std::set<Endpoint> written;
  for (const Op& op : graph.ops) {
    const auto* store = op.as<op::Store>();
    if (!store || !store->window) continue;
    written.insert(store->to);
    copies.insert(op.inputs[0]);
  }
  for (const Op& op : graph.ops) {
    const auto* load = op.as<op::Load>();
    if (load && written.contains(load->from)) copies.insert(op.outputs[0]);
  }
  return copies;
}

const Placement* in_whole_rows(const TensorType& tensor, Planner& planner) {
  const int64_t row = tensor.shape.back();
  const Lanes lanes{static_cast<int>(tensor.shape.size()) - 1,
                    group_for(tensor.type, row, row, planner.machine())};
  TensorType first_groups = tensor;
  first_groups.shape.back() = lanes.group;
  Layout layout = planner.spread_for(first_groups, lanes, first_groups.shape, 0)->layout;
  layout.shape = tensor.shape;
  layout.chunks.back() = round_up(row, lanes.group);
  return planner.intern({std::move(layout)});
}

}  // namespace quiltsim
