#include "compiler/driver/memory_prices.h"

#include <algorithm>
#include <cmath>

namespace quiltsim {
namespace {

/// What holds for every step. Code stays on its tile for the whole run, so it needs one price.
struct GeneralPrices {
  double time_share;       ///< All of a tile's memory, taken for good, costs this share of the run.
  double temporary_share;  ///< Of a tile's memory, for the buffers of a step with no limit.
  Bytes least_cell_bytes;
};
/// By round. The last holds for the later ones.
constexpr GeneralPrices kGeneralPrices[] = {
    {0, 0.67, 32}, {0.02, 0.3, 128}, {0.15, 0.14, 256}, {0.45, 0.14, 256}, {1.35, 0.14, 256}};
static_assert(std::size(kGeneralPrices) == MemoryPrices::kDearestRound + 1);

/// The ceiling lies below the peak by this share of the fullest step's own buffers, or of the peak.
constexpr double kOwnShare = 0.3;
constexpr double kPeakShare = 0.03;

/// With room to spare, a byte's price only breaks ties.
constexpr double kLeastBytePrice = 0.02;
/// Weights that are never updated lose nothing by lying in larger cells.
constexpr Bytes kConstantCellBytes = 256;

/// Few distinct values keep similar graphs on the same plans.
double coarsened(double value) { return std::exp2(std::ceil(std::log2(value + 1))); }

double even_share(const Graph& graph, const std::vector<TensorId>& tensors,
                  const Machine& machine) {
  double bytes = 0;
  for (const TensorId tensor : tensors) bytes += static_cast<double>(graph.bytes(tensor));
  return bytes / static_cast<double>(machine.tiles);
}

/// The orders of magnitude of a graph's time and memory.
struct Magnitudes {
  Magnitudes(const Graph& graph, const Machine& machine) {
    const double products =
        machine.main_mode().products_per_cycle() * static_cast<double>(machine.tiles);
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

struct LayerUse {
  Bytes fullest = 0;  ///< The most that is live during its steps.
  Bytes own = 0;
};

/// A step that combines partial results counts for the layer that left them.
std::map<ProblemId, LayerUse> layer_uses(const LoweredChip& chip) {
  std::map<ProblemId, LayerUse> uses;
  ProblemId layer;
  for (size_t k = 0; k < chip.draft.steps.size(); ++k) {
    const Schedule::Step& step = chip.schedule.steps[chip.draft.steps[k].op];
    if (!step.plan) continue;
    if (!layer.valid() || step.plan->problem->axes() == step.plan->problem->rank)
      layer = step.layer;
    LayerUse& use = uses[layer];
    use = {std::max(use.fullest, chip.map.use.timeline[k].bytes),
           std::max(use.own, step.plan->weighing.most_bytes)};
  }
  return uses;
}

}  // namespace

std::function<Pressure(ProblemId, Bytes)> pressures_of(const MemoryPrices& prices,
                                                       const Graph& graph, const Planner& planner) {
  const Magnitudes size(graph, planner.machine());
  return [&prices, &planner, size](ProblemId layer, Bytes results) {
    const int rises = std::min(prices.round, prices.dearest);
    const GeneralPrices& general = kGeneralPrices[rises];
    const Machine& machine = planner.machine();
    const auto sram = static_cast<double>(machine.tile.sram_bytes);
    double limit = general.temporary_share * (prices.round == 0 ? sram : size.bytes);
    if (const auto own = prices.limits.find(&planner.problem(layer)); own != prices.limits.end()) {
      // Below the lean plans, slabs soon add more code than they save in buffers.
      limit = std::clamp(static_cast<double>(own->second),
                         prices.round <= MemoryPrices::kDearestRound ? limit : 0,
                         kGeneralPrices[1].temporary_share * size.bytes);
    }
    // A limit below the step's own share of its results would cost much and save little.
    const double floor =
        std::min(1.5 * static_cast<double>(results) / static_cast<double>(machine.tiles),
                 kGeneralPrices[0].temporary_share * sram);
    const bool is_dear = rises > MemoryPrices::kLeanRound;
    return Pressure{static_cast<Bytes>(std::max(limit, floor)),
                    kLeastBytePrice + general.time_share * size.cycles / sram,
                    std::max(general.least_cell_bytes, size.trains ? 0 : kConstantCellBytes),
                    is_dear, is_dear && !size.trains};
  };
}

Bytes early_bytes(const MemoryPrices& prices, const Graph& graph, const Machine& machine) {
  constexpr Bytes kEarlyShare = 64;
  return (prices.round == 0 ? machine.tile.sram_bytes
                            : static_cast<Bytes>(Magnitudes(graph, machine).bytes)) /
         kEarlyShare;
}

void set_limits(MemoryPrices& prices, const LoweredChip& chip, const Planner& planner) {
  const std::map<ProblemId, LayerUse> uses = layer_uses(chip);
  LayerUse top;
  for (const auto& [layer, use] : uses) top = use.fullest > top.fullest ? use : top;
  const Bytes ceiling =
      top.fullest - std::llround(std::max(kOwnShare * static_cast<double>(top.own),
                                          kPeakShare * static_cast<double>(top.fullest)));
  for (const auto& [layer, use] : uses) {
    const Bytes room = std::max(use.own / 2, use.own - (use.fullest - ceiling));
    Bytes& limit = prices.limits.try_emplace(&planner.problem(layer), room).first->second;
    if (use.fullest > ceiling) limit = std::min(limit, room);
  }
}

Bytes irreducible_bytes(const LoweredChip& chip) {
  const MemoryUse& use = chip.map.use;
  Bytes least = use.resident_bytes;
  for (size_t k = 0; k < chip.draft.steps.size(); ++k) {
    const draft::Step& step = chip.draft.steps[k];
    const Plan* plan = chip.schedule.steps[step.op].plan;
    if (!plan || !plan->problem->may_share || !std::holds_alternative<draft::Compute>(step.action))
      continue;
    least = std::max(least, use.timeline[k].bytes - plan->weighing.temporary_bytes -
                                use.code_bytes[use.fullest_tile]);
  }
  return least;
}

}  // namespace quiltsim
