#include <algorithm>

#include "compiler/graph/editing.h"
#include "compiler/passes/operand_trace.h"
#include "compiler/passes/passes.h"

namespace quiltsim {

void encode_inputs(Graph& graph) {
  const Table<TensorId, int32_t> makers = producers(graph);
  const Table<TensorId, int32_t> reads = read_counts_of(graph);
  Table<TensorId, bool> multiplied(graph.tensors.size());
  for (const Op& op : graph.ops) {
    if (contraction_of(graph, op)) multiplied[op.inputs[0]] = multiplied[op.inputs[1]] = true;
  }
  for (Op& op : graph.ops) {
    if (!expr_of(op) || op.inputs.size() != 1 || op.outputs.size() != 1) continue;
    const TensorId from = op.inputs[0], to = op.outputs[0];
    Op& maker = graph.ops[makers[from]];
    const op::Compute& compute = *op.as<op::Compute>();
    const bool narrows =
        multiplied[to] && is_narrow(graph.type(to)) && !is_narrow(graph.type(from));
    if (!maker.as<op::Input>() || reads[from] != 1 || !narrows || !compute.reduced.empty() ||
        graph.shape(from) != graph.shape(to) || !maker.site.runs_with(op.site) ||
        !is_aligned(compute.reads[0], compute.extents, graph.shape(from))) {
      continue;
    }
    maker.as<op::Input>()->encoding = *expr_of(op);
    maker.outputs = {to};
    op.outputs.clear();
  }
  std::erase_if(graph.ops, [](const Op& op) { return expr_of(op) && op.outputs.empty(); });
}

}  // namespace quiltsim
