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
    builder.origin = op.origin;
    const std::vector<TensorId> results = expand(builder, op.body, op.inputs);
    // A reshape to the same shape keeps the old id alive, and costs nothing.
    for (size_t k = 0; k < results.size(); ++k) {
      graph.tensors[results[k]].name = graph.tensors[op.outputs[k]].name;
      graph.ops.push_back({op::Reshape{}, {results[k]}, {op.outputs[k]}, op.origin});
    }
    if (results.empty()) graph.ops.push_back(std::move(op));
  }
}

void prepare(Graph& graph, int64_t tiles, DType partials) {
  const auto run = [&](auto pass, auto... arguments) {
    pass(graph, arguments...);
    remove_dead_code(graph);
    verify(graph);
  };
  run(verify);
  run(expand_composites);
  // The rest compare access maps, which is only meaningful on whole tensors.
  run(bind_views);
  // Before fusion, so that a constant's arithmetic is not repeated at every point of its user.
  run(fold_constants);
  run(fuse_rows, tiles);
  // Before element-wise fusion, which then attaches bias, activation and update to the sums.
  run(separate_sums, tiles, partials);
  run(fuse_elementwise, tiles);
  // After fusion, which settles the tensors that exist.
  run(order_for_memory);
  // Last, because fusion moves ops past the readers of a variable.
  run(bind_assignments);
}

}  // namespace quiltsim
