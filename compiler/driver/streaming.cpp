#include "compiler/driver/streaming.h"

#include <algorithm>
#include <utility>

#include "compiler/scale/phases.h"
#include "compiler/scale/row_lookups.h"
#include "compiler/scale/row_updates.h"
#include "compiler/slabs/chains.h"

namespace quiltsim {
namespace {

/// The most that must be on the chip between two ops, however they are planned. A product may round
/// its own sums, and the parts of a concatenation may lie inside it, so neither counts.
Bytes least_live_bytes(const Graph& graph) {
  Table<TensorId, Bytes> sizes(graph.tensors.size());
  Bytes live = 0, most = 0;
  for (const Op& op : graph.ops) {
    const auto* compute = op.as<op::Compute>();
    for (const TensorId output : op.outputs) {
      const bool sums = compute && std::holds_alternative<op::Product>(compute->body);
      (op.as<op::Stored>() ? live : sizes[output]) += sums ? 0 : graph.bytes(output);
    }
    if (op.as<op::Assign>()) sizes[op.inputs[1]] = 0;
    if (compute && std::holds_alternative<op::Assemble>(compute->body)) {
      for (const TensorId input : op.inputs) sizes[input] = 0;
    }
  }
  Table<TensorId, Bytes> unseen = sizes;
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    for (const TensorId output : op->outputs)
      live -= sizes[output] - std::exchange(unseen[output], sizes[output]);
    for (const TensorId input : op->inputs) live += std::exchange(unseen[input], 0);
    most = std::max(most, live);
  }
  return most;
}

/// One way to run a graph.
struct Variant {
  bool in_slabs = false;
  Streamed what = Streamed::Weights;
  int slab_width = 1;
};

/// Empty if it is to run in slabs, but no op can or need.
std::optional<Graph> graph_of(Graph graph, Variant variant, const ScaleOptions& scale,
                              Bytes chip_bytes) {
  if (!uses_remote_memory(graph, scale)) {
    if (!run_in_slabs(graph, chip_bytes, scale, nullptr, variant.slab_width)) return {};
  } else {
    RemoteHomes homes(graph);
    fetch_rows(graph, scale, homes);
    update_rows(graph, scale, homes);
    if (variant.in_slabs && !run_in_slabs(graph, chip_bytes, scale, &homes, variant.slab_width))
      return {};
    hand_over_remotely(graph, homes);
    stream_in_phases(graph, scale, chip_bytes, variant.what, homes);
  }
  verify(graph);
  return graph;
}

}  // namespace

std::unique_ptr<LoweredChip> plan_chip(const Graph& graph, const Machine& machine,
                                       const CompileOptions& options, PlanCache& cache,
                                       OneRound* only) {
  const Bytes budget = budget_of(machine, options), sram = machine.tile.sram_bytes;
  const int64_t tiles = machine.tiles + graph.execution.io_tiles;
  const bool streams = uses_remote_memory(graph, options.scale);
  std::unique_ptr<LoweredChip> best;
  std::optional<Graph> too_large;
  /// Returns whether there is such a variant.
  const auto offer = [&](Variant variant) {
    if (best && best->map.use.peak() <= budget) return false;
    std::optional<Graph> changed;
    if (streams || variant.in_slabs) {
      changed = graph_of(graph, variant, options.scale, budget * tiles);
      if (!changed) return false;
    }
    const Graph& made = changed ? *changed : graph;
    if (least_live_bytes(made) > sram * machine.tiles) {
      too_large = made;
      return true;
    }
    auto chip = plan_to_fit(made, machine, options, cache, only);
    // Slabs follow the budget, so a peak that they miss it by is no budget that would work.
    const Bytes peak = chip->map.use.peak();
    if (!best ||
        (peak < best->map.use.peak() && (streams || peak <= budget || best->map.use.peak() > sram)))
      best = std::move(chip);
    return true;
  };
  offer({});
  // Queued exchanges need buffers for only a part of each slab, and wider slabs move less in all.
  for (int width = machine.exchange.overlaps ? kWidestSlabs : 1; width > 1; --width)
    offer({.in_slabs = true, .slab_width = width});
  const bool in_slabs = offer({.in_slabs = true});
  if (streams && (!only || !best)) {
    offer({in_slabs, Streamed::Activations});
    offer({in_slabs, Streamed::Code});
  }
  return best ? std::move(best) : plan_to_fit(*too_large, machine, options, cache, only);
}

}  // namespace quiltsim
