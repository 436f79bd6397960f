#include "compiler/plan/beam.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// Decisions this many steps back are final, which keeps the search linear in the graph's size.
constexpr size_t kUndecidedSteps = 12;

/// Keeps one path to each layout, and prefers layouts that differ in their lanes, or in whether
/// they are partial.
std::vector<Path> best_of(std::vector<Path> paths, size_t width) {
  std::vector<Path> best;
  std::ranges::stable_sort(paths, {}, &Path::total);
  std::vector<const Layout*> kept;
  for (Path& path : paths) {
    const Layout* layout = &path.latest->layout;
    const size_t rank = layout->shape.size() - path.latest->partial_dims;
    const bool new_lanes = std::ranges::none_of(kept, [&](const Layout* other) {
      return other->shape.size() - other->lane == layout->shape.size() - layout->lane &&
             other->group == layout->group && other->type == layout->type &&
             (other->shape.size() == rank) == (layout->shape.size() == rank);
    });
    const size_t room = width + (new_lanes ? 3 * width / 4 : 0);
    if (kept.size() >= room || std::ranges::count(kept, layout) != 0) continue;
    kept.push_back(layout);
    best.push_back(std::move(path));
  }
  return best;
}

}  // namespace

Beam::Beam(const Graph& graph, size_t width)
    : graph_(graph),
      width_(width),
      variable_of_(graph.tensors.size()),
      paths_(1),
      placements_(graph.tensors.size()) {
  for (const Op& op : graph.ops) {
    if (op.as<op::Assign>()) variable_of_[op.inputs[1]] = op.inputs[0];
  }
}

const Placement* Beam::placement(const Path& path, TensorId tensor) const {
  const Placement* first_read = nullptr;
  for (auto decision = path.recent.rbegin(); decision != path.recent.rend(); ++decision) {
    if (!decision->plan || decision->edge >= 0) continue;
    const Op& op = graph_.ops[decision->op];
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      if (op.outputs[k] == tensor) return decision->plan->writes[k];
    }
    for (size_t k = 0; decision->edge == Decision::kTheOp && k < op.inputs.size(); ++k) {
      if (op.inputs[k] == tensor) first_read = decision->plan->reads[k];
    }
  }
  return placements_[tensor] ? placements_[tensor] : first_read;
}

Path Beam::extended(const Path& path, const Decision& decision) const {
  Path longer{{}, path.cost, path.cost_to_combine, path.latest};
  longer.recent.reserve(path.recent.size() + 1);
  longer.recent = path.recent;
  longer.recent.push_back(decision);
  if (const Plan* plan = decision.plan) {
    // An equal layer shares the code.
    const bool shared =
        in_use_.contains(plan) || std::ranges::count(path.recent, plan, &Decision::plan) != 0;
    longer.cost += plan->weighing.cost - (shared ? plan->weighing.code_cost : 0);
    longer.cost_to_combine = plan->weighing.cost_to_combine;
    longer.latest = plan->writes[0];
  }
  return longer;
}

void Beam::advance(std::vector<Path> rivals, std::vector<Path> others) {
  paths_ = best_of(std::move(rivals), width_);
  std::ranges::move(others, std::back_inserter(paths_));
  std::ranges::stable_sort(paths_, {}, &Path::total);
  if (paths_[0].recent.size() > kUndecidedSteps) settle_oldest();
}

void Beam::settle_oldest() {
  const Decision decision = paths_[0].recent[0];
  std::erase_if(paths_, [&](const Path& path) { return path.recent[0] != decision; });
  for (Path& path : paths_) path.recent.erase(path.recent.begin());
  if (!decision.plan) return;
  settled_.push_back(decision);
  in_use_.insert(decision.plan);
  if (decision.edge >= 0) return;
  const Op& op = graph_.ops[decision.op];
  for (size_t k = 0; decision.edge == Decision::kTheOp && k < op.inputs.size(); ++k) {
    if (!placements_[op.inputs[k]]) placements_[op.inputs[k]] = decision.plan->reads[k];
  }
  for (size_t k = 0; k < op.outputs.size(); ++k) {
    const TensorId output = op.outputs[k];
    placements_[output] = decision.plan->writes[k];
    if (variable_of_[output].valid()) placements_[variable_of_[output]] = placements_[output];
  }
}

std::vector<Decision> Beam::finish() && {
  while (!paths_[0].recent.empty()) settle_oldest();
  return std::move(settled_);
}

}  // namespace quiltsim
