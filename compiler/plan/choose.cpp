#include <algorithm>
#include <unordered_set>

#include "compiler/passes/baseline_pools.h"
#include "compiler/plan/placement.h"
#include "compiler/plan/schedule.h"

namespace quiltsim {
namespace {

/// Decisions this many steps back are final, which keeps the search linear in the graph's size.
constexpr size_t kUndecidedSteps = 12;
constexpr int64_t kFewParts = 16;

struct Decision {
  size_t op = 0;
  const Plan* plan = nullptr;  ///< Null if the op is skipped.

  bool operator==(const Decision&) const = default;
};

struct Path {
  std::vector<Decision> recent;
  double cost = 0;
  double outlook = 0;
  const Placement* latest = nullptr;

  double total() const { return cost + outlook; }
};

class Chooser {
 public:
  Chooser(Schedule& schedule, const std::vector<Role>& roles, Planner& planner,
          const ChoiceOptions& options)
      : schedule_(schedule),
        graph_(schedule.graph),
        roles_(roles),
        planner_(planner),
        options_(options),
        variable_of_(graph_.tensors.size()),
        pools_(planner.machine()),
        paths_(1) {
    for (const Op& op : graph_.ops) {
      if (op.as<op::Assign>()) variable_of_[op.inputs[1]] = op.inputs[0];
    }
  }

  void run() {
    for (size_t position = 0; position < graph_.ops.size(); ++position) {
      if (graph_.ops[position].as<op::Compute>()) extend(position);
      if (paths_[0].recent.size() > kUndecidedSteps) settle_oldest();
      if (options_.progress)
        options_.progress(static_cast<double>(position) / static_cast<double>(graph_.ops.size()));
    }
    while (!paths_[0].recent.empty()) settle_oldest();
    for (const Op& op : graph_.ops) {
      for (const TensorId output : op.outputs) {
        if (!schedule_.placements[output] && element_count(graph_.shape(output)) > 0) {
          schedule_.placements[output] = default_placement(output);
        }
      }
    }
  }

 private:
  const Placement* default_placement(TensorId tensor) {
    return planner_.intern({default_layout(type_of(graph_, tensor), planner_.machine())});
  }

  const Placement* placement(const Path& path, TensorId tensor) const {
    if (schedule_.placements[tensor]) return schedule_.placements[tensor];
    for (auto decision = path.recent.rbegin(); decision != path.recent.rend(); ++decision) {
      const Op& op = graph_.ops[decision->op];
      for (size_t k = 0; k < op.outputs.size(); ++k) {
        if (op.outputs[k] != tensor) continue;
        if (decision->plan) return decision->plan->writes[k];
        tensor = op.inputs[k];
      }
      for (size_t k = 0; decision->plan && k < op.inputs.size(); ++k) {
        if (op.inputs[k] == tensor) return decision->plan->reads[k];
      }
    }
    return schedule_.placements[tensor];
  }

  Request request_for(const Path& path, size_t position, ProblemId problem) {
    const Op& op = graph_.ops[position];
    Request request{.problem = problem, .pressure = options_.pressures[position]};
    for (const TensorId input : op.inputs) {
      const Placement* source = placement(path, input);
      // Two reads of one tensor could want it in two places.
      if (!source && std::ranges::count(op.inputs, input) > 1) source = default_placement(input);
      request.sources.push_back(source);
    }
    if (has_partials(request)) {
      request.problem =
          planner_.absorbing(problem, request.sources, roles_[position] == Role::Thins);
    }
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      const TensorId variable = variable_of_[op.outputs[k]];
      if (!variable.valid()) continue;
      const auto read = std::ranges::find(op.inputs, variable) - op.inputs.begin();
      const bool is_read = read < std::ssize(op.inputs);
      request.overwrites.resize(op.outputs.size(), -1);
      request.overwrites[k] = is_read ? static_cast<int>(read) : -1;
      if (const Placement* placed = is_read ? request.sources[read] : placement(path, variable)) {
        ensure(!request.target, "{} sets two variables that both have a layout", op.origin.name);
        request.target = placed;
        request.target_output = k;
      }
    }
    return request;
  }

  static bool has_partials(const Request& request) {
    return std::ranges::any_of(request.sources, [](const Placement* source) {
      return source && source->partial_dims > 0;
    });
  }

  static bool is_useful(Role role, const Request& request) {
    if (!is_optional(role)) return true;
    const auto& [layout, partial_dims, reduction] = *request.sources[0];
    if (role == Role::Rounds) return layout.type != DType::F16;
    if (role == Role::Turns) return layout.lane != request.lane_axis;
    const int64_t parts = volume(layout.shape, AxisSet::first(partial_dims));
    return parts > (role == Role::Thins ? kFewParts : 1);
  }

  /// A pinned plan can round its sums only if it leaves them whole.
  bool can_round(const Request& request) const {
    if (!request.pin) return true;
    const op::Compute& compute = planner_.problem(request.problem).compute;
    const Shape& numbers = request.pin->chunks.empty() ? request.pin->splits : request.pin->chunks;
    return numbers.size() == compute.extents.size() && std::ranges::min(numbers) > 0 &&
           volume(numbers, compute.reduced) ==
               (request.pin->chunks.empty() ? 1 : volume(compute.extents, compute.reduced));
  }

  /// For an op that turns an operand of the contraction after it.
  int lanes_wanted(size_t position) const {
    const TensorId turned = graph_.ops[position].outputs[0];
    while (roles_[position] == Role::Turns) ++position;
    const Op& product = graph_.ops[position];
    return summed_dimension(*product.as<op::Compute>(),
                            std::ranges::find(product.inputs, turned) - product.inputs.begin());
  }

  std::optional<Pin> pin_of(size_t position) {
    if (!options_.pins || options_.pins->empty() || is_optional(roles_[position])) return {};
    const Origin& origin = graph_.ops[position].origin;
    const int64_t step = steps_seen_[{origin.name, origin.pass, origin.segment}]++;
    const auto found = options_.pins->find({origin.name, origin.pass, step});
    return found == options_.pins->end() ? std::nullopt : std::optional(found->second);
  }

  /// Steps that only finish a pool's results share its origin, but not its space.
  std::optional<Pin> pool_pin(size_t position, const Request& request) {
    const Op& op = graph_.ops[position];
    const auto& compute = *op.as<op::Compute>();
    const PoolSite* site = op.origin.pool.get();
    if (!site || compute.reduced.empty() || compute.extents != site->extents) return {};
    const Placement* source = request.sources.empty() ? nullptr : request.sources[0];
    return baseline_pin(*site, source ? &source->layout : nullptr, pools_);
  }

  /// A pin may suit only some layouts of the inputs, so only the `last_hope` may refuse it.
  std::span<const Plan> plans_for(const Request& request, size_t position, bool last_hope) {
    try {
      return planner_.plans(request);
    } catch (const InputError& error) {
      if (!request.pin) throw;
      if (!last_hope) return {};
      refuse("the plan pinned for {} does not suit it: {}", graph_.ops[position].origin.name,
             error.what());
    }
  }

  void extend(size_t position) {
    const Role role = roles_[position];
    Problem problem = problem_of(graph_, graph_.ops[position]);
    ProblemId rounding;
    if (role == Role::SharesOrRounds) {
      Problem whole = problem;
      whole.outputs = {DType::F16};
      whole.wide_sums = DType::F32;
      rounding = planner_.add(std::move(whole));
    }
    problem.may_share = role == Role::Shares || role == Role::SharesOrRounds;
    const ProblemId id = planner_.add(std::move(problem));

    const std::optional<Pin> pin = pin_of(position);
    const bool is_choice = role == Role::Thins || role == Role::Turns;
    std::vector<Path> longer;
    std::vector<Request> requests;
    std::vector<const Path*> askers;
    for (const Path& path : paths_) {
      Request request = request_for(path, position, id);
      request.pin = pin ? pin : pool_pin(position, request);
      if (role == Role::Turns) request.lane_axis = lanes_wanted(position);
      const bool useful = is_useful(role, request);
      if (is_choice || !useful) {
        longer.emplace_back(path).recent.push_back({position, nullptr});
      }
      if (!useful) continue;
      requests.push_back(request);
      askers.push_back(&path);
      // Finishing the sums here can spare the next op, or suit one that must run on few tiles.
      if (role != Role::Thins && (!rounding.valid() || !can_round(request))) continue;
      request.problem =
          rounding.valid() ? rounding : planner_.absorbing(id, request.sources, false);
      requests.push_back(std::move(request));
      askers.push_back(&path);
    }
    const size_t skipping = longer.size();
    planner_.prefetch(requests);
    for (size_t k = 0; k < requests.size(); ++k) {
      const bool last_hope = longer.empty() && k + 1 == requests.size();
      for (const Plan& plan : plans_for(requests[k], position, last_hope)) {
        const bool shared = in_use_.contains(&plan) ||
                            std::ranges::count(askers[k]->recent, &plan, &Decision::plan) != 0;
        const double cost = plan.weighing.cost - (shared ? plan.weighing.code_cost : 0);
        longer.push_back(
            {askers[k]->recent, askers[k]->cost + cost, plan.weighing.outlook, plan.writes[0]});
        longer.back().recent.push_back({position, &plan});
      }
    }
    // An optional op pays off only in a later step, so both ways go on.
    paths_.clear();
    if (is_choice) {
      keep_best({longer.begin() + static_cast<std::ptrdiff_t>(skipping), longer.end()});
      longer.resize(skipping);
    }
    // Skipping leaves paths as distinct as they were.
    if (is_choice) {
      std::ranges::move(longer, std::back_inserter(paths_));
    } else {
      keep_best(std::move(longer));
    }
    std::ranges::stable_sort(paths_, {}, &Path::total);
  }

  /// Keeps one path to each layout, and prefers layouts that differ in their lanes, or in
  /// whether they are partial.
  void keep_best(std::vector<Path> paths) {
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
      const size_t room = options_.beam + (new_lanes ? options_.beam / 2 : 0);
      if (kept.size() >= room || std::ranges::count(kept, layout) != 0) continue;
      kept.push_back(layout);
      paths_.push_back(std::move(path));
    }
  }

  void settle_oldest() {
    const Decision decision = paths_[0].recent[0];
    std::erase_if(paths_, [&](const Path& path) { return path.recent[0] != decision; });
    for (Path& path : paths_) path.recent.erase(path.recent.begin());
    const Op& op = graph_.ops[decision.op];
    schedule_.plans[decision.op] = decision.plan;
    in_use_.insert(decision.plan);
    for (size_t k = 0; decision.plan && k < op.inputs.size(); ++k) {
      schedule_.placements[op.inputs[k]] = decision.plan->reads[k];
    }
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      const TensorId output = op.outputs[k];
      schedule_.placements[output] =
          decision.plan ? decision.plan->writes[k] : schedule_.placements[op.inputs[k]];
      if (variable_of_[output].valid())
        schedule_.placements[variable_of_[output]] = schedule_.placements[output];
    }
  }

  Schedule& schedule_;
  const Graph& graph_;
  const std::vector<Role>& roles_;
  Planner& planner_;
  const ChoiceOptions& options_;
  Table<TensorId, TensorId> variable_of_;
  std::map<std::tuple<std::string, Pass, int32_t>, int64_t> steps_seen_;
  pooling::Planner pools_;
  std::unordered_set<const Plan*> in_use_;
  std::vector<Path> paths_;  ///< Cheapest first.
};

}  // namespace

Schedule choose_plans(Graph graph, const std::vector<Role>& roles, Planner& planner,
                      const ChoiceOptions& options) {
  Schedule schedule{std::move(graph)};
  schedule.plans.resize(schedule.graph.ops.size());
  schedule.placements.resize(schedule.graph.tensors.size());
  schedule.roles = roles;
  Chooser(schedule, roles, planner, options).run();
  return schedule;
}

}  // namespace quiltsim
