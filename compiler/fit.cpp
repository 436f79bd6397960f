#include "compiler/fit.h"

#include <algorithm>
#include <cmath>

#include "compiler/lower/overlap.h"

namespace quiltsim {
namespace {

/// What each attempt to fit charges for a lasting byte: all of SRAM costs this share of the time.
constexpr double kMemoryShares[] = {0, 0, 0.1, 0.1, 0.5};
/// With room to spare, a byte's price only breaks ties.
constexpr double kLeastBytePrice = 0.02;
constexpr Bytes kVariableCellBytes = 32;
constexpr Bytes kWeightCellBytes = 256;
constexpr Bytes kLeanCellBytes = 768;
/// An exchange may start early if its buffers take at most this share of SRAM.
constexpr Bytes kEarlyShare = 64;

double cycles_of(const Schedule& schedule) {
  double cycles = 0;
  for (const Plan* plan : schedule.plans) cycles += plan ? plan->weighing.cycles : 0;
  return cycles;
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

}  // namespace

Bytes budget_of(const Machine& machine, const CompileOptions& options) {
  return options.memory_budget > 0 ? options.memory_budget : machine.tile.sram_bytes;
}

std::unique_ptr<Attempt> plan_to_fit(Graph graph, const Machine& machine,
                                     const CompileOptions& options, PlanCache& cache) {
  const auto report = [&](std::string_view what, double done) {
    if (options.progress) options.progress(what, done);
  };
  if (!cache.planner) cache.planner.emplace(machine, options.costs);
  const std::vector<Role> roles = add_combining_ops(graph, machine.tiles);
  const Bytes budget = budget_of(machine, options);
  ChoiceOptions choice{std::vector(graph.ops.size(), Pressure{machine.tile.sram_bytes * 2 / 3})};
  choice.pins = &options.pins;
  if (!options.whole_graph) choice.beam = 1;
  choice.progress = [&](double done) { report("Planning", done); };

  std::unique_ptr<Attempt> best;
  const bool trains =
      std::ranges::any_of(graph.ops, [](const Op& op) { return op.as<op::Assign>(); });
  double cycles_per_byte = 0;
  for (const double share : kMemoryShares) {
    for (Pressure& pressure : choice.pressures) {
      pressure.byte_price = kLeastBytePrice + share * cycles_per_byte;
      pressure.least_cell_bytes = share > 0 ? kLeanCellBytes
                                  : trains  ? kVariableCellBytes
                                            : kWeightCellBytes;
    }
    auto attempt =
        std::make_unique<Attempt>(Attempt{choose_plans(graph, roles, *cache.planner, choice)});
    if (!best)
      cycles_per_byte = std::exp2(std::round(std::log2(
          1 + cycles_of(attempt->schedule) / static_cast<double>(machine.tile.sram_bytes))));
    report("Lowering", 0);
    cache.routines.build(attempt->schedule.plans, machine, options.costs);
    attempt->draft = draft_steps(attempt->schedule, cache.routines, options.inplace);
    if (options.merge_exchanges)
      merge_exchanges(attempt->draft, budget / kEarlyShare, options.scale.update);
    overlap_transfers(attempt->draft, attempt->schedule, machine, budget);
    attempt->map = assign_addresses(attempt->draft, attempt->schedule.graph, machine);
    const Bytes peak = attempt->map.use.peak();
    const bool done =
        peak <= budget || !options.squeeze || !tighten(*attempt, budget, choice.pressures);
    if (!best || peak < best->map.use.peak()) best = std::move(attempt);
    if (done) break;
  }
  return best;
}

}  // namespace quiltsim
