#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/expand.h"
#include "compiler/passes/order_for_memory.h"
#include "compiler/passes/passes.h"

namespace quiltsim {

void expand_composites(Graph& graph) {
  std::vector<Op> ops = std::exchange(graph.ops, {});
  Builder builder(graph);
  for (Op& op : ops) {
    builder.follow(op);
    const std::vector<TensorId> results = expand(builder, op.body, op.inputs);
    // A reshape to the same shape keeps the old id alive, and costs nothing.
    for (size_t k = 0; k < results.size(); ++k) {
      graph.tensors[results[k]].name = graph.tensors[op.outputs[k]].name;
      graph.ops.push_back({op::Reshape{}, {results[k]}, {op.outputs[k]}, op.stamp()});
    }
    if (results.empty()) graph.ops.push_back(std::move(op));
  }
}

std::vector<GraphPass> preparing_passes(const Machine& machine, Partials partials, bool fuse) {
  const FusionLimits limits{machine.tiles, machine.tile.vector_registers, fuse};
  return {
      {"dead-code", remove_dead_code},
      {"extend-concatenations", extend_concatenations},
      {"expand-composites", expand_composites},
      // The rest compare access maps, which is only meaningful on whole tensors.
      {"bind-views", bind_views},
      // Before folding, which makes the scales that it moves immediate.
      {"choose-modes",
       [&machine, partials](Graph& graph) { choose_modes(graph, machine, partials); }},
      // Before fusion, so that a constant's arithmetic is not repeated at every point of its user.
      {"fold-constants", fold_constants},
      {"encode-inputs", encode_inputs},
      {"fuse-rows", [=](Graph& graph) { fuse_rows(graph, limits); }},
      // Before element-wise fusion, which then attaches bias, activation and update to the sums.
      {"separate-sums", [=](Graph& graph) { separate_sums(graph, limits.tiles); }},
      {"fuse-elementwise", [=](Graph& graph) { fuse_elementwise(graph, limits); }},
      // After fusion, which settles the tensors that exist.
      {"order-for-memory", order_for_memory},
      // Last, because fusion moves ops past the readers of a variable.
      {"bind-assignments", bind_assignments},
  };
}

void end_pass(std::string_view name, const Graph& graph, const AfterPass& after_pass) {
  // Shown first, since a graph that fails to verify is the one most worth seeing.
  if (after_pass) after_pass(name, graph);
  try {
    verify(graph);
  } catch (const InternalError& fault) {
    throw InternalError(fmt::format("after the pass {}: {}", name, fault.what()));
  }
}

void prepare(Graph& graph, const Machine& machine, Partials partials, const AfterPass& after_pass,
             bool fuse) {
  for (const auto& [name, run] : preparing_passes(machine, partials, fuse)) {
    run(graph);
    remove_dead_code(graph);
    end_pass(name, graph, after_pass);
  }
}

}  // namespace quiltsim
