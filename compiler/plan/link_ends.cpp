#include "compiler/plan/link_ends.h"

#include <utility>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

struct LinkEnd {
  LinkId link;
  TensorId tensor;
};

std::optional<LinkEnd> link_end_of(const Op& op) {
  const auto* load = op.as<op::Load>();
  const auto* store = op.as<op::Store>();
  if (load && std::holds_alternative<LinkId>(load->from))
    return LinkEnd{std::get<LinkId>(load->from), op.outputs[0]};
  if (store && std::holds_alternative<LinkId>(store->to))
    return LinkEnd{std::get<LinkId>(store->to), op.inputs[0]};
  return std::nullopt;
}

/// Null unless the op is an end of a link whose other end is known.
const Placement* like_other_end(const Op& op, const LinkEnds& ends, Planner& planner) {
  const std::optional<LinkEnd> end = link_end_of(op);
  const auto other = end ? ends.find(end->link) : ends.end();
  if (other == ends.end()) return nullptr;
  const Layout& like = other->second;
  return planner.spread_for({like.type, like.shape}, {like.lane, like.group}, like.shape, 0);
}

}  // namespace

void note_link_ends(const Schedule& schedule, LinkEnds& ends) {
  for (const Op& op : schedule.graph.ops) {
    const std::optional<LinkEnd> end = link_end_of(op);
    if (const Placement* placement = end ? schedule.placements[end->tensor] : nullptr)
      ends.try_emplace(end->link, placement->layout);
  }
}

std::map<TensorId, const Placement*> arrivals_of(const Graph& graph, const LinkEnds& ends,
                                                 Planner& planner) {
  std::map<TensorId, const Placement*> arrivals;
  for (const Op& op : graph.ops) {
    const Placement* sent = op.as<op::Load>() ? like_other_end(op, ends, planner) : nullptr;
    if (sent) arrivals[op.outputs[0]] = sent;
  }
  return arrivals;
}

void match_link_ends(Schedule& schedule, const LinkEnds& ends, Planner& planner) {
  if (ends.empty()) return;
  Graph& graph = schedule.graph;
  std::vector<Op> ops = std::exchange(graph.ops, {});
  const std::vector<Schedule::Step> steps = std::exchange(schedule.steps, {});
  for (size_t k = 0; k < ops.size(); ++k) {
    Op& op = ops[k];
    if (const Placement* wanted = like_other_end(op, ends, planner)) {
      const TensorId tensor = link_end_of(op)->tensor;
      if (!schedule.placements[tensor]) schedule.placements[tensor] = wanted;
      if (op.as<op::Store>() && schedule.placements[tensor]->layout.lane != wanted->layout.lane) {
        op.inputs[0] = graph.tensors.add(TensorInfo(graph.tensors[tensor]));
        schedule.placements.push_back(wanted);
        Op copy = copy_op(graph, {tensor}, op.inputs, op.stamp());
        copy.body = op::Deferred{*copy.as<op::Compute>()};
        graph.ops.push_back(std::move(copy));
        schedule.steps.emplace_back();
      }
    }
    graph.ops.push_back(std::move(op));
    schedule.steps.push_back(steps[k]);
  }
}

}  // namespace quiltsim
