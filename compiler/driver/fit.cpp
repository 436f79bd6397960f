#include "compiler/driver/fit.h"

#include "compiler/lower/overlap.h"

namespace quiltsim {
namespace {

std::unique_ptr<LoweredChip> plan_at(const MemoryPrices& prices, Graph graph,
                                     const Machine& machine, const CompileOptions& options,
                                     PlanCache& cache) {
  const auto report = [&](std::string_view what, double done) {
    if (options.progress) options.progress(what, done);
  };
  ChoiceOptions choice{.pressure = pressures_of(prices, graph, *cache.planner),
                       .inplace = options.inplace,
                       .fuse = options.fuse,
                       .progress = [&](double done) { report("Planning", done); },
                       .pins = &options.pins,
                       .pin_source = options.pin_source,
                       .leading_loop = options.leading_loop,
                       .link_ends = options.link_ends};
  if (!options.whole_graph) choice.beam = 1;
  const Bytes early = early_bytes(prices, graph, machine);
  auto chip = std::make_unique<LoweredChip>(
      LoweredChip{choose_plans(std::move(graph), *cache.planner, choice)});
  report("Lowering", 0);
  cache.routines.build(chip->schedule, machine, options.costs);
  chip->draft = draft_steps(chip->schedule, cache.routines, options.inplace);
  if (options.merge_exchanges) merge_exchanges(chip->draft, early, options.scale.update);
  overlap_transfers(chip->draft, chip->schedule, machine, budget_of(machine, options));
  chip->map = assign_addresses(chip->draft, chip->schedule.graph, machine);
  return chip;
}

}  // namespace

Bytes budget_of(const Machine& machine, const CompileOptions& options) {
  return options.memory_budget > 0 ? options.memory_budget : machine.tile.sram_bytes;
}

std::unique_ptr<LoweredChip> plan_to_fit(const Graph& graph, const Machine& machine,
                                         const CompileOptions& options, PlanCache& cache,
                                         OneRound* only) {
  if (!cache.planner) cache.planner.emplace(machine, options.costs);
  if (only) {
    auto chip = plan_at(only->prices, graph, machine, options, cache);
    set_limits(only->next, *chip, *cache.planner);
    return chip;
  }
  const Bytes budget = budget_of(machine, options);
  std::unique_ptr<LoweredChip> best;
  for (MemoryPrices prices; prices.round <= MemoryPrices::kLastRound; ++prices.round) {
    auto chip = plan_at(prices, graph, machine, options, cache);
    const bool done =
        chip->map.use.peak() <= budget || irreducible_bytes(*chip) > budget + budget / 2;
    if (!done && prices.round > 0) set_limits(prices, *chip, *cache.planner);
    if (!best || chip->map.use.peak() < best->map.use.peak()) best = std::move(chip);
    if (done) break;
  }
  return best;
}

}  // namespace quiltsim
