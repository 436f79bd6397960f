#include "compiler/driver/compile.h"

#include <algorithm>

#include "compiler/driver/fit.h"
#include "compiler/lower/emit.h"
#include "compiler/lower/estimate.h"
#include "compiler/lower/overlap.h"
#include "compiler/passes/passes.h"
#include "compiler/pooling/baseline_pools.h"
#include "compiler/scale/balance.h"
#include "compiler/scale/chips.h"
#include "compiler/scale/large_weights.h"
#include "compiler/scale/phases.h"
#include "compiler/scale/sections.h"

namespace quiltsim {
namespace {

using Stages = std::vector<std::unique_ptr<LoweredChip>>;

/// Plans the chips of one replica.
class StagePlanner {
 public:
  StagePlanner(const Machine& machine, const CompileOptions& options)
      : machine_(machine), options_(options), budget_(budget_of(machine, options)) {}

  /// Overlap takes tiles from the computation, so unless it is demanded it must earn its place.
  Stages plan(const std::vector<Graph>& graphs) const {
    Stages plain = plan_with(graphs, 0);
    const ScaleOptions& scale = options_.scale;
    if (!scale.overlap.value_or(scale.phases || scale.stages > 1 || scale.micro_batches > 1))
      return plain;
    const IoTileChoice choice = choose_io_tiles(estimates(plain), machine_, budget_);
    if (choice.tiles == 0 || !(scale.overlap || (choice.promising && excess(plain) == 0)))
      return plain;
    Stages overlapped = plan_with(graphs, choice.tiles);
    const bool better = excess(overlapped) == 0 && cycles(overlapped) < cycles(plain);
    return std::move(scale.overlap || better ? overlapped : plain);
  }

 private:
  Stages plan_with(const std::vector<Graph>& graphs, int64_t io_tiles) const {
    Machine computing = machine_;
    computing.tiles -= io_tiles;
    PlanCache* cache = options_.cache.get();
    if (io_tiles > 0) {
      std::unique_ptr<PlanCache>& smaller = cache->with_io_tiles[io_tiles];
      if (!smaller) smaller = std::make_unique<PlanCache>();
      cache = smaller.get();
    }
    Stages stages;
    for (Graph graph : graphs) {
      graph.execution.io_tiles = io_tiles;
      stages.push_back(options_.scale.phases
                           ? plan_phases(graph, computing, *cache)
                           : plan_to_fit(std::move(graph), computing, options_, *cache));
    }
    return stages;
  }

  /// Streams as little as lets the graph fit.
  std::unique_ptr<LoweredChip> plan_phases(const Graph& graph, const Machine& computing,
                                           PlanCache& cache) const {
    std::unique_ptr<LoweredChip> best;
    for (const Streamed what : {Streamed::Weights, Streamed::Activations, Streamed::Code}) {
      Graph phased = graph;
      stream_in_phases(phased, *options_.scale.phases, budget_ * machine_.tiles, what);
      verify(phased);
      auto attempt = plan_to_fit(std::move(phased), computing, options_, cache);
      if (!best || attempt->map.use.peak() < best->map.use.peak()) best = std::move(attempt);
      if (best->map.use.peak() <= budget_ || !options_.squeeze) break;
    }
    return best;
  }

  std::vector<StageEstimate> estimates(const Stages& stages) const {
    std::vector<StageEstimate> all;
    for (const auto& stage : stages)
      all.push_back(estimate_stage(stage->draft, stage->schedule, machine_, options_.costs));
    return all;
  }

  double cycles(const Stages& stages) const {
    return estimate_run(estimates(stages), stages[0]->schedule.graph);
  }

  Bytes excess(const Stages& stages) const {
    Bytes most = 0;
    for (const auto& stage : stages) most = std::max(most, stage->map.use.peak() - budget_);
    return most;
  }

  const Machine& machine_;
  const CompileOptions& options_;
  const Bytes budget_;
};

}  // namespace

std::shared_ptr<PlanCache> make_plan_cache() { return std::make_shared<PlanCache>(); }

Program compile(Graph graph, const Machine& machine, const CompileOptions& given) {
  CompileOptions options = given;
  if (!options.cache) options.cache = make_plan_cache();
  const ScaleOptions& scale = options.scale;
  check(scale, machine);
  if (scale.stages > 1 && !has_stages(graph)) cut_stages(graph, machine, options);
  end_pass("input", graph, options.after_pass);
  const std::vector<TensorId> accumulators = arrange_sections(graph, scale);
  end_pass("sections", graph, options.after_pass);
  if (scale.phases) {
    split_large_weights(graph, *scale.phases, budget_of(machine, options) * machine.tiles);
  }
  end_pass("split-weights", graph, options.after_pass);
  if (options.baseline_pools) options.pin_source = baseline_pool_pins(graph, machine);
  prepare(graph, machine, options.partials, options.after_pass);
  ChipGraphs chips = split_into_chips(std::move(graph), accumulators, scale);
  for (Graph& stage : chips.stages) {
    stage.execution.stages = scale.stages;
    stage.execution.links = chips.links;
    end_pass("chips", stage, options.after_pass);
  }
  const Stages stages = StagePlanner(machine, options).plan(chips.stages);
  for (const auto& stage : stages) end_pass("plan", stage->schedule.graph, options.after_pass);
  return emit(stages, std::move(chips.links), machine, options.costs);
}

GraphCosts measure(Graph graph, const Machine& machine, CompileOptions options) {
  GraphCosts costs{std::vector<double>(graph.ops.size()), std::vector<Bytes>(graph.ops.size())};
  for (int32_t position = 0; position < std::ssize(graph.ops); ++position)
    graph.ops[position].origin.position = position;
  for (const auto& [type, shape, name] : graph.tensors) {
    costs.tile_bytes.push_back(ceil_div(element_count(shape) * size_of(type), machine.tiles));
  }
  const auto cache = options.cache ? options.cache : make_plan_cache();
  for (Op& op : graph.ops) op.site.stage = -1;
  if (options.baseline_pools) options.pin_source = baseline_pool_pins(graph, machine);
  prepare(graph, machine, options.partials);
  const auto attempt = plan_to_fit(std::move(graph), machine, options, *cache);
  const Schedule& schedule = attempt->schedule;
  for (const draft::Step& step : attempt->draft.steps) {
    const int32_t position = schedule.graph.ops[step.op].origin.position;
    costs.cycles[position] += options.costs.cycles(step_features(step, schedule, machine));
    if (const Plan* plan = schedule.steps[step.op].plan) {
      costs.temporary_bytes[position] =
          std::max(costs.temporary_bytes[position], plan->weighing.most_bytes);
    }
  }
  for (TensorId tensor(0); costs.tile_bytes.contains(tensor); ++tensor.value) {
    if (const Placement* placement = schedule.placements[tensor])
      costs.tile_bytes[tensor] = placement->layout.cell_bytes();
  }
  const MemoryUse& use = attempt->map.use;
  costs.peak_bytes = use.peak();

  return costs;
}

void cut_stages(Graph& graph, const Machine& machine, const CompileOptions& options,
                bool recomputes) {
  check(options.scale, machine);
  CompileOptions fastest = options;
  fastest.squeeze = false;
  balance_stages(graph, measure(graph, machine, fastest).cycles, machine, options.scale,
                 budget_of(machine, options), recomputes);
}

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names = {"input", "sections", "split-weights"};
  for (const GraphPass& pass : preparing_passes({}, DType::F32)) names.push_back(pass.name);
  names.insert(names.end(), {"chips", "plan"});
  return names;
}

}  // namespace quiltsim
