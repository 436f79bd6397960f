#include <algorithm>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/passes/passes.h"

namespace quiltsim {

void bind_assignments(Graph& graph) {
  const Table<TensorId, int32_t> makers = producers(graph);
  // The positions of the first and the last op that read each tensor, assignments to it aside.
  Table<TensorId, int32_t> first_read(graph.tensors.size(), -1);
  Table<TensorId, int32_t> last_read(graph.tensors.size(), -1);
  for (int32_t position = 0; position < std::ssize(graph.ops); ++position) {
    const Op& op = graph.ops[position];
    for (size_t k = op.as<op::Assign>() ? 1 : 0; k < op.inputs.size(); ++k) {
      if (first_read[op.inputs[k]] < 0) first_read[op.inputs[k]] = position;
      last_read[op.inputs[k]] = position;
    }
  }

  // An op's plan can follow the layout of only one variable that an earlier op has placed.
  std::vector<bool> follows_variable(graph.ops.size());
  Table<TensorId, bool> taken(graph.tensors.size());
  const auto writes_in_place = [&](TensorId variable, TensorId value) {
    const int32_t position = makers[value];
    const Op& maker = graph.ops[position];
    const bool placed = first_read[variable] >= 0 && first_read[variable] < position;
    if (!expr_of(maker) || !maker.as<op::Compute>()->reduced.empty() || taken[value] ||
        last_read[variable] > position || (placed && follows_variable[position]) ||
        std::ranges::any_of(maker.outputs, [&](TensorId output) {
          return 2 * size_of(graph.type(output)) < size_of(graph.type(variable));
        })) {
      return false;
    }
    if (placed) follows_variable[position] = true;
    taken[value] = true;
    return true;
  };

  std::vector<bool> needs_copy;
  for (const Op& op : graph.ops) {
    needs_copy.push_back(op.as<op::Assign>() && !writes_in_place(op.inputs[0], op.inputs[1]));
  }
  size_t position = 0;
  for (Op& op : std::exchange(graph.ops, {})) {
    if (needs_copy[position++]) {
      const TensorId copy = graph.tensors.add(graph.tensors[op.inputs[0]]);
      graph.ops.push_back(copy_op(graph, {op.inputs[1]}, {copy}, op.stamp()));
      op.inputs[1] = copy;
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace quiltsim
