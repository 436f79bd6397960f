#include "compiler/compile.h"

#include <algorithm>

#include "compiler/fit.h"
#include "compiler/lower/emit.h"

namespace quiltsim {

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
