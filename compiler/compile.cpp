#include "compiler/compile.h"

#include <algorithm>
#include <cmath>

#include "compiler/lower/emit.h"
#include "compiler/passes/passes.h"

namespace quiltsim {

struct PlanCache {
  std::optional<Planner> planner;
  Routines routines;
};

namespace {

/// The price of a lasting byte in cycles, for each attempt to fit.
constexpr double kBytePrices[] = {0.02, 0.02, 0.4, 0.4, 2};
/// An exchange may start early if its buffers take at most this share of SRAM.
constexpr Bytes kEarlyShare = 64;

struct Attempt {
  Schedule schedule;
  Draft draft;
  AddressMap map;
};

Bytes budget_of(const Machine& machine, const CompileOptions& options) {
  return options.memory_budget > 0 ? options.memory_budget : machine.tile.sram_bytes;
}

/// Few distinct limits keep equal layers on one plan.
Bytes coarsened(Bytes bytes) {
  constexpr double kStepsPerDoubling = 3;
  const double level =
      std::floor(std::log2(static_cast<double>(std::max<Bytes>(bytes, 1024))) * kStepsPerDoubling);
  return static_cast<Bytes>(std::exp2(level / kStepsPerDoubling));
}

/// Lowers the limit of each op that runs while the fullest tile is over budget. False if no limit
/// could bring that tile within it.
bool tighten(const Attempt& attempt, Bytes budget, std::vector<Pressure>& pressures) {
  const MemoryUse& use = attempt.map.use;
  Bytes live = 0;
  for (const auto& moment : use.timeline) live = std::max(live, moment.bytes);
  const Bytes waste = use.peak() - live;
  Bytes least = use.resident_bytes;
  for (size_t k = 0; k < attempt.draft.steps.size(); ++k) {
    const size_t op = attempt.draft.steps[k].op;
    const Plan* plan = attempt.schedule.plans[op];
    const Bytes excess = use.timeline[k].bytes + waste - budget;
    if (!plan || excess <= 0 ||
        !std::holds_alternative<draft::Compute>(attempt.draft.steps[k].action))
      continue;
    const Bytes used = plan->weighing.temporary_bytes;
    Bytes& limit = pressures[op].temporary_limit;
    limit = std::min(limit, coarsened(std::max(used - excess, used / 4)));
    least = std::max(least, use.timeline[k].bytes - used);
  }
  return least < budget + budget / 2;
}

/// The fastest attempt that fits, or else the smallest.
std::unique_ptr<Attempt> plan_to_fit(Graph graph, const Machine& machine,
                                     const CompileOptions& options, PlanCache& cache) {
  const auto report = [&](std::string_view what, double done) {
    if (options.progress) options.progress(what, done);
  };
  if (!cache.planner) cache.planner.emplace(machine, options.costs);
  prepare(graph, machine.tiles, options.partials);
  const std::vector<Role> roles = add_combining_ops(graph, machine.tiles);
  const Bytes budget = budget_of(machine, options);
  ChoiceOptions choice{std::vector(graph.ops.size(), Pressure{machine.tile.sram_bytes * 2 / 3})};
  if (!options.whole_graph) choice.beam = 1;
  choice.progress = [&](double done) { report("Planning", done); };

  std::unique_ptr<Attempt> best;
  for (const double price : kBytePrices) {
    for (Pressure& pressure : choice.pressures) pressure.byte_price = price;
    auto attempt =
        std::make_unique<Attempt>(Attempt{choose_plans(graph, roles, *cache.planner, choice)});
    report("Lowering", 0);
    cache.routines.build(attempt->schedule.plans, machine, options.costs);
    attempt->draft = draft_steps(attempt->schedule, cache.routines, options.inplace);
    if (options.merge_exchanges) merge_exchanges(attempt->draft, budget / kEarlyShare);
    attempt->map = assign_addresses(attempt->draft, attempt->schedule.graph, machine);
    const Bytes peak = attempt->map.use.peak();
    const bool done =
        peak <= budget || !options.squeeze || !tighten(*attempt, budget, choice.pressures);
    if (!best || peak < best->map.use.peak()) best = std::move(attempt);
    if (done) break;
  }
  return best;
}

}  // namespace

std::shared_ptr<PlanCache> make_plan_cache() { return std::make_shared<PlanCache>(); }

Program compile(Graph graph, const Machine& machine, const CompileOptions& options) {
  const auto cache = options.cache ? options.cache : make_plan_cache();
  const auto attempt = plan_to_fit(std::move(graph), machine, options, *cache);
  return emit(attempt->draft, std::move(attempt->map), attempt->schedule, machine, options.costs);
}

GraphCosts measure(Graph graph, const Machine& machine, const CompileOptions& options) {
  GraphCosts costs{std::vector<double>(graph.ops.size()), std::vector<Bytes>(graph.ops.size())};
  for (int32_t position = 0; position < std::ssize(graph.ops); ++position)
    graph.ops[position].origin.position = position;
  for (const auto& [type, shape, name] : graph.tensors) {
    costs.tile_bytes.push_back(ceil_div(element_count(shape) * size_of(type), machine.tiles));
  }
  const auto cache = options.cache ? options.cache : make_plan_cache();
  const auto attempt = plan_to_fit(std::move(graph), machine, options, *cache);
  const Schedule& schedule = attempt->schedule;
  for (const draft::Step& step : attempt->draft.steps) {
    const int32_t position = schedule.graph.ops[step.op].origin.position;
    costs.cycles[position] += options.costs.cycles(step_features(step, schedule, machine));
    if (const Plan* plan = schedule.plans[step.op]) {
      costs.temporary_bytes[position] =
          std::max(costs.temporary_bytes[position], plan->weighing.temporary_bytes);
    }
  }
  for (TensorId tensor(0); costs.tile_bytes.contains(tensor); ++tensor.value) {
    if (const Placement* placement = schedule.placements[tensor])
      costs.tile_bytes[tensor] = placement->layout.cell_bytes();
  }
  const MemoryUse& use = attempt->map.use;
  costs.peak_bytes = use.peak();
  costs.lasting_bytes = use.resident_bytes + use.code_bytes[use.fullest_tile];
  return costs;
}

void require_fit(const Program& program, const CompileOptions& options) {
  const Bytes budget = budget_of(program.machine, options);
  for (size_t chip = 0; chip < program.chips.size(); ++chip) {
    const MemoryUse& use = program.chips[chip].memory;
    if (use.peak() <= budget) continue;
    std::string text = fmt::format(
        "tile {}{} needs {} bytes, which is {} over the {} of {}", use.fullest_tile,
        program.chips.size() > 1 ? fmt::format(" of chip {}", chip) : "", use.peak(),
        use.peak() - budget, budget < program.machine.tile.sram_bytes ? "budget" : "SRAM", budget);
    if (!use.timeline.empty()) {
      const auto peak = std::ranges::max_element(use.timeline, {}, &MemoryUse::Moment::bytes);
      const Row& row = program.rows[peak->row];
      text += fmt::format(", at step {} ({}, {})", peak - use.timeline.begin(), row.name,
                          name_of(row.pass));
    }
    text += fmt::format("\n  {:>10}  weights and constants, in all\n  {:>10}  code and descriptors",
                        use.resident_bytes, use.code_bytes[use.fullest_tile]);
    for (const auto& [name, bytes] : use.largest)
      text += fmt::format("\n  {:>10}  {}", bytes, name);
    text +=
        2 * use.resident_bytes > use.peak()
            ? "\nThe weights take the most. Try --precision fp16, or more tiles or SRAM with --set."
            : "\nTry a smaller batch with --dim, --precision fp16, or more tiles or SRAM with "
              "--set.";
    throw DoesNotFit(text);
  }
}

}  // namespace quiltsim
