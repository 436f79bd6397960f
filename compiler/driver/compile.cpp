#include "compiler/driver/compile.h"

#include <algorithm>

#include "compiler/driver/measure.h"
#include "compiler/driver/streaming.h"
#include "compiler/lower/emit.h"
#include "compiler/lower/estimate.h"
#include "compiler/lower/overlap.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/link_ends.h"
#include "compiler/pooling/baseline_pools.h"
#include "compiler/scale/balance.h"
#include "compiler/scale/chips.h"
#include "compiler/scale/large_weights.h"
#include "compiler/scale/sections.h"
#include "compiler/slabs/attention.h"
#include "target/floor.h"

namespace quiltsim {
namespace {

std::vector<StageEstimate> estimates_of(const Stages& stages, const Machine& machine,
                                        const CompileOptions& options) {
  std::vector<StageEstimate> all;
  for (const auto& stage : stages)
    all.push_back(estimate_stage(stage->draft, stage->schedule, machine, options.costs));
  return all;
}

/// Plans the chips of one replica.
class StagePlanner {
 public:
  StagePlanner(const Machine& machine, const CompileOptions& options, OneRound* only)
      : machine_(machine), options_(options), only_(only), budget_(budget_of(machine, options)) {}

  /// Overlap takes tiles from the computation, so unless it is demanded it must earn its place.
  Stages plan(std::vector<Graph> graphs) const {
    Stages plain = plan_with(graphs, 0);
    const ScaleOptions& scale = options_.scale;
    const bool streams = uses_remote_memory(graphs[0], scale);
    if (machine_.exchange.overlaps ||
        !scale.overlap.value_or(streams || scale.stages > 1 || scale.micro_batches > 1))
      return plain;
    const IoTileChoice choice =
        choose_io_tiles(estimates_of(plain, machine_, options_), machine_, budget_);
    if (choice.tiles == 0 || !(scale.overlap || (choice.promising && peak_of(plain) <= budget_)))
      return plain;
    Stages overlapped = plan_with(graphs, choice.tiles);
    const bool better =
        peak_of(overlapped) <= budget_ &&
        cycles_of(overlapped, machine_, options_) < cycles_of(plain, machine_, options_);
    return std::move(scale.overlap || better ? overlapped : plain);
  }

 private:
  Stages plan_with(std::vector<Graph>& graphs, int64_t io_tiles) const {
    Machine computing = with_first_tiles(machine_, machine_.tiles - io_tiles);
    computing.exchange.overlaps &= options_.scale.overlap.value_or(true);
    PlanCache* cache = options_.cache.get();
    if (io_tiles > 0 || computing.exchange.overlaps != machine_.exchange.overlaps) {
      std::unique_ptr<PlanCache>& smaller = cache->with_io_tiles[io_tiles];
      if (!smaller) smaller = std::make_unique<PlanCache>();
      cache = smaller.get();
    }
    Stages stages;
    CompileOptions options = options_;
    for (Graph& graph : graphs) {
      graph.execution.io_tiles = io_tiles;
      stages.push_back(plan_chip(graph, computing, options, *cache, only_));
      note_link_ends(stages.back()->schedule, options.link_ends);
    }
    return stages;
  }

  const Machine& machine_;
  const CompileOptions& options_;
  OneRound* only_;
  const Bytes budget_;
};

}  // namespace

std::shared_ptr<PlanCache> make_plan_cache() { return std::make_shared<PlanCache>(); }

Program compile(Graph graph, const Machine& machine, const CompileOptions& options) {
  CompileOptions cached = options;
  if (!cached.cache) cached.cache = make_plan_cache();
  return emit(plan_chips(std::move(graph), machine, cached, nullptr), machine, cached);
}

Bytes peak_of(const Stages& stages) {
  Bytes peak = 0;
  for (const auto& stage : stages) peak = std::max(peak, stage->map.use.peak());
  return peak;
}

double cycles_of(const Stages& stages, const Machine& machine, const CompileOptions& options) {
  return estimate_run(estimates_of(stages, machine, options), stages[0]->schedule.graph);
}

Program emit(const Stages& stages, const Machine& machine, const CompileOptions& options) {
  return emit(stages, stages[0]->schedule.graph.execution.links, machine, options.costs);
}

Stages plan_chips(Graph graph, const Machine& machine, const CompileOptions& given,
                  OneRound* only) {
  CompileOptions options = given;
  const ScaleOptions& scale = options.scale;
  check(scale, machine);
  assign_places(graph, scale.places);
  if (scale.stages > 1 && !has_stages(graph)) {
    balance_stages(graph, measure(graph, machine, options, {}).cycles, machine, scale,
                   budget_of(machine, options), false);
  }
  // A pass with nothing to do leaves the graph as it was verified.
  const auto end = [&](std::string_view pass, const Graph& result, bool has_changed) {
    if (has_changed) {
      end_pass(pass, result, options.after_pass);
    } else if (options.after_pass) {
      options.after_pass(pass, result);
    }
  };
  const bool is_spread = scale.stages > 1 || scale.batches() > 1;
  end("input", graph, true);
  const std::vector<TensorId> accumulators = arrange_sections(graph, scale);
  end("sections", graph, is_spread);
  const bool has_attention = tile_attention(graph, machine.tile.sram_bytes * machine.tiles);
  end("tile-attention", graph, has_attention);
  // Tiles that queue their transfers load a weight slab by slab, as they use it.
  const bool splits = uses_remote_memory(graph, scale) && !machine.exchange.overlaps;
  if (splits) split_large_weights(graph, scale, budget_of(machine, options) * machine.tiles);
  end("split-weights", graph, splits);
  if (options.baseline_pools) options.pin_source = baseline_pool_pins(graph, machine);
  prepare(graph, machine, options.partials, options.after_pass, options.fuse);
  ChipGraphs chips = split_into_chips(std::move(graph), accumulators, scale);
  for (Graph& stage : chips.stages) {
    stage.execution.stages = scale.stages;
    stage.execution.links = chips.links;
    end("chips", stage, is_spread);
  }
  Stages stages = StagePlanner(machine, options, only).plan(std::move(chips.stages));
  for (const auto& stage : stages) end_pass("plan", stage->schedule.graph, options.after_pass);
  return stages;
}

GraphCosts measure(Graph graph, const Machine& machine, CompileOptions options,
                   MemoryPrices prices) {
  GraphCosts costs{std::vector<double>(graph.ops.size()), std::vector<Bytes>(graph.ops.size())};
  std::vector<TensorId> results;
  for (Op& op : graph.ops) {
    op.origin.position = static_cast<int32_t>(results.size());
    results.push_back(op.outputs.empty() ? TensorId() : op.outputs[0]);
  }
  for (const auto& [type, shape, name] : graph.tensors) {
    costs.tile_bytes.push_back(ceil_div(bytes_of(type, element_count(shape)), machine.tiles));
  }
  const auto cache = options.cache ? options.cache : make_plan_cache();
  for (Op& op : graph.ops) op.site.stage = -1;
  tile_attention(graph, machine.tile.sram_bytes * machine.tiles);
  if (options.baseline_pools) options.pin_source = baseline_pool_pins(graph, machine);
  prepare(graph, machine, options.partials, {}, options.fuse);
  OneRound only{std::move(prices)};
  const auto attempt = plan_to_fit(graph, machine, options, *cache, &only);
  const Schedule& schedule = attempt->schedule;
  for (TensorId tensor(0); costs.tile_bytes.contains(tensor); ++tensor.value) {
    if (const Placement* placement = schedule.placements[tensor])
      costs.tile_bytes[tensor] = placement->layout.cell_bytes();
  }
  for (const draft::Step& step : attempt->draft.steps) {
    const Op& op = schedule.graph.ops[step.op];
    const int32_t position = op.origin.position;
    costs.cycles[position] += options.costs.cycles(step_features(step, schedule, machine)) *
                              static_cast<double>(total_trips(schedule.graph.loops, step.loop));
    if (const Plan* plan = schedule.steps[step.op].plan) {
      Bytes bytes = plan->weighing.most_bytes;
      // These count the sums, which either are the result or outlast the operands to become it.
      if (plan->problem->may_share) {
        bytes =
            std::max(bytes - costs.tile_bytes[results[position]],
                     op.outputs[0] == results[position] ? 0 : plan->writes[0]->layout.cell_bytes());
      }
      costs.temporary_bytes[position] = std::max(costs.temporary_bytes[position], bytes);
    }
  }
  costs.peak_bytes = attempt->map.use.peak();
  return costs;
}

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names = {"input", "sections", "tile-attention", "split-weights"};
  for (const GraphPass& pass : preparing_passes({}, {})) names.push_back(pass.name);
  names.insert(names.end(), {"chips", "plan"});
  return names;
}

}  // namespace quiltsim
