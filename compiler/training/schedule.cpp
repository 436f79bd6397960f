#include "compiler/training/schedule.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// Ops that run together. A fixed op is a group of its own, and waits for nothing.
struct Group {
  std::vector<int32_t> ops;
  bool movable = false;
  int32_t awaited = 0;
  std::vector<int32_t> waiters;
};

/// Updates, assignments, and the ops that only feed an assignment, since they write in place.
std::vector<bool> movable_ops(const Graph& graph) {
  Table<TensorId, bool> assigned(graph.tensors.size()), read(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (const TensorId input : op.inputs) (op.as<op::Assign>() ? assigned : read)[input] = true;
  }
  const auto only_assigned = [&](TensorId tensor) { return assigned[tensor] && !read[tensor]; };
  std::vector<bool> movable;
  for (const Op& op : graph.ops) {
    movable.push_back(op.site.pass == Pass::Update || op.as<op::Assign>() ||
                      (op.as<op::Compute>() && std::ranges::all_of(op.outputs, only_assigned)));
  }
  return movable;
}

std::vector<Group> group_ops(const Graph& graph) {
  const std::vector<bool> movable = movable_ops(graph);
  std::vector<Group> groups;
  for (int32_t position = 0; position < std::ssize(graph.ops); ++position) {
    const bool continues = position > 0 && movable[position] && movable[position - 1] &&
                           graph.ops[position].site.node == graph.ops[position - 1].site.node;
    if (!continues) groups.push_back({.movable = movable[position]});
    groups.back().ops.push_back(position);
  }
  return groups;
}

void link_groups(const Graph& graph, std::vector<Group>& groups) {
  const Table<TensorId, TensorId> roots = view_roots(graph);
  Table<TensorId, int32_t> maker(graph.tensors.size(), -1), assigner(graph.tensors.size(), -1);
  const auto for_each_op = [&](auto visit) {
    for (int32_t group = 0; group < std::ssize(groups); ++group) {
      for (const int32_t position : groups[group].ops) visit(group, graph.ops[position]);
    }
  };
  const auto link = [&](int32_t first, int32_t second) {
    if (second < 0 || first == second || !groups[second].movable) return;
    groups[first].waiters.push_back(second);
    ++groups[second].awaited;
  };
  for_each_op([&](int32_t group, const Op& op) {
    for (const TensorId output : op.outputs) maker[output] = group;
    if (op.as<op::Assign>()) assigner[op.inputs[0]] = group;
  });
  for_each_op([&](int32_t group, const Op& op) {
    for (const TensorId input : op.inputs) {
      link(maker[input], group);
      link(group, assigner[roots[input]]);
    }
  });
}

}  // namespace

void place_updates(Graph& graph) {
  std::vector<Group> groups = group_ops(graph);
  link_groups(graph, groups);
  std::vector<int32_t> starts;
  for (int32_t group = 0; group < std::ssize(groups); ++group) {
    if (groups[group].awaited == 0) starts.push_back(group);
  }
  // What depends on nothing, such as counting the steps, goes where the backward pass begins.
  const auto first_backward = std::ranges::find(starts, Pass::Backward, [&](int32_t group) {
    return graph.ops[groups[group].ops[0]].site.pass;
  });
  std::stable_partition(first_backward, starts.end(),
                        [&](int32_t group) { return groups[group].movable; });

  std::vector<Op> ops;
  for (const int32_t start : starts) {
    std::vector<int32_t> ready = {start};
    for (size_t next = 0; next < ready.size(); ++next) {
      const Group& group = groups[ready[next]];
      for (const int32_t position : group.ops) ops.push_back(std::move(graph.ops[position]));
      for (const int32_t waiter : group.waiters) {
        if (--groups[waiter].awaited == 0) ready.push_back(waiter);
      }
    }
  }
  ensure(ops.size() == graph.ops.size(), "the updates of a training step wait for each other");
  graph.ops = std::move(ops);
}

}  // namespace quiltsim
