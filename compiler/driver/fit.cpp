#include "compiler/driver/fit.h"

#include <algorithm>
#include <cmath>

#include "compiler/lower/overlap.h"

namespace quiltsim {
namespace {

/// One way of weighing memory against speed.
struct PressureLevel {
  double time_share;       ///< All of a tile's memory, taken for good, costs this share of the run.
  double temporary_share;  ///< Of a tile's memory, for one step's buffers.

  Bytes least_cell_bytes;
};
constexpr PressureLevel kPressures[] = {
    {0, 0.67, 32}, {0.02, 0.3, 128}, {0.15, 0.17, 256}, {0.3, 0.14, 256}, {0.15, 0.05, 256}};
static_assert(std::size(kPressures) == kPressureLevels);

/// With room to spare, a byte's price only breaks ties.
constexpr double kLeastBytePrice = 0.02;
/// Weights that are never updated lose nothing by lying in larger cells.
constexpr Bytes kConstantCellBytes = 256;
/// An exchange may start early if its buffers take at most this share of a tile's memory.
constexpr Bytes kEarlyShare = 64;

/// Few distinct values keep similar graphs on the same plans.
double coarsened(double value) { return std::exp2(std::ceil(std::log2(value + 1))); }

double even_share(const Graph& graph, const std::vector<TensorId>& tensors,
                  const Machine& machine) {
  double bytes = 0;
  for (const TensorId tensor : tensors)
    bytes += static_cast<double>(element_count(graph.shape(tensor)) * size_of(graph.type(tensor)));
  return bytes / static_cast<double>(machine.tiles);
}

/// The orders of magnitude of a graph's time and memory. Nothing here depends on the budget, so a
/// budget equal to a reported peak is met by the same attempt.
struct Magnitudes {
  Magnitudes(const Graph& graph, const Machine& machine) {
    const MatrixMode& mode = machine.main_mode();
    const double products = static_cast<double>(mode.inputs * mode.outputs * machine.tiles) /
                            static_cast<double>(mode.cycles);
    for (const Op& op : graph.ops) {
      trains = trains || op.as<op::Assign>();
      if (op.site.pass == Pass::Recompute) continue;
      const double results = even_share(graph, op.outputs, machine);
      bytes += results;
      const auto* compute = op.as<op::Compute>();
      if (!compute) continue;
      cycles += results + static_cast<double>(machine.tile.launch_cycles + machine.sync.cycles);
      if (std::holds_alternative<op::Product>(compute->body)) {
        cycles +=
            static_cast<double>(volume(compute->extents, AxisSet::first(kMaxRank))) / products;
      }
    }
    cycles = coarsened(cycles);
    bytes = std::min(coarsened(bytes), static_cast<double>(machine.tile.sram_bytes));
  }

  double cycles = 0;
  double bytes = 0;
  bool trains = false;
};

Pressure pressure_at(int level, const Magnitudes& size, const Machine& machine, Bytes results) {
  const auto [time_share, temporary_share, least_cell_bytes] = kPressures[level];
  const auto sram = static_cast<double>(machine.tile.sram_bytes);
  // A limit below the step's own share of its results would cost much and save little.
  const double floor =
      std::min(1.5 * static_cast<double>(results) / static_cast<double>(machine.tiles),
               kPressures[0].temporary_share * sram);
  const double limit = std::max(floor, temporary_share * (level == 0 ? sram : size.bytes));
  return {static_cast<Bytes>(limit), kLeastBytePrice + time_share * size.cycles / sram,
          std::max(least_cell_bytes, size.trains ? 0 : kConstantCellBytes)};
}

/// What the fullest tile would need if code and every step's own buffers took no room.
Bytes irreducible_bytes(const LoweredChip& attempt) {
  const MemoryUse& use = attempt.map.use;
  Bytes least = use.resident_bytes;
  for (size_t k = 0; k < attempt.draft.steps.size(); ++k) {
    const draft::Step& step = attempt.draft.steps[k];
    const Plan* plan = attempt.schedule.steps[step.op].plan;
    if (!plan || !plan->problem->may_share || !std::holds_alternative<draft::Compute>(step.action))
      continue;
    least = std::max(least, use.timeline[k].bytes - plan->weighing.temporary_bytes -
                                use.code_bytes[use.fullest_tile]);
  }
  return least;
}

}  // namespace

Bytes budget_of(const Machine& machine, const CompileOptions& options) {
  return options.memory_budget > 0 ? options.memory_budget : machine.tile.sram_bytes;
}

std::unique_ptr<LoweredChip> plan_to_fit(Graph graph, const Machine& machine,
                                         const CompileOptions& options, PlanCache& cache) {
  const auto report = [&](std::string_view what, double done) {
    if (options.progress) options.progress(what, done);
  };
  if (!cache.planner) cache.planner.emplace(machine, options.costs);
  const Bytes budget = budget_of(machine, options);
  const Magnitudes size(graph, machine);
  ChoiceOptions choice{
      .inplace = options.inplace, .pins = &options.pins, .pin_source = options.pin_source};
  if (!options.whole_graph) choice.beam = 1;
  choice.progress = [&](double done) { report("Planning", done); };

  std::unique_ptr<LoweredChip> best;
  for (int level = options.pressure_level; level < kPressureLevels; ++level) {
    choice.pressure = std::bind_front(pressure_at, level, size, std::cref(machine));
    auto attempt =
        std::make_unique<LoweredChip>(LoweredChip{choose_plans(graph, *cache.planner, choice)});
    report("Lowering", 0);
    cache.routines.build(attempt->schedule, machine, options.costs);
    attempt->draft = draft_steps(attempt->schedule, cache.routines, options.inplace);
    const Bytes memory = level == 0 ? machine.tile.sram_bytes : static_cast<Bytes>(size.bytes);
    if (options.merge_exchanges)
      merge_exchanges(attempt->draft, memory / kEarlyShare, options.scale.update);
    overlap_transfers(attempt->draft, attempt->schedule, machine, budget);
    attempt->map = assign_addresses(attempt->draft, attempt->schedule.graph, machine);

    const bool done = attempt->map.use.peak() <= budget || !options.squeeze ||
                      irreducible_bytes(*attempt) > budget + budget / 2;
    if (!best || attempt->map.use.peak() < best->map.use.peak()) best = std::move(attempt);
    if (done) break;
  }
  return best;
}

}  // namespace quiltsim
