#include "compiler/onnx/filled_weights.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// The tensors that a product or a lookup reads, directly or through views.
Table<TensorId, bool> read_as_weights(const Graph& graph) {
  Table<TensorId, bool> weights(graph.tensors.size());
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    const auto* compute = op->as<op::Compute>();
    if (compute && std::holds_alternative<op::Product>(compute->body)) {
      weights[op->inputs[0]] = weights[op->inputs[1]] = true;
    } else if (compute ? std::holds_alternative<op::Gather>(compute->body)
                       : op->is_view() && weights[op->outputs[0]]) {
      weights[op->inputs[0]] = true;
    }
  }
  return weights;
}

TensorSource filled(const Tensor& value, const Shape& shape) {
  return [value, shape] {
    Tensor tensor(value.type, shape);
    for (auto next = tensor.bytes.begin(); next != tensor.bytes.end();) {
      next = std::ranges::copy(value.bytes, next).out;
    }
    return tensor;
  };
}

}  // namespace

void store_filled_weights(Graph& graph) {
  const Table<TensorId, bool> weights = read_as_weights(graph);
  const Table<TensorId, TensorId> roots = view_roots(graph);
  const Table<TensorId, int32_t> makers = producers(graph);
  for (Op& op : graph.ops) {
    if (!op.as<op::Broadcast>()) continue;
    const TensorId result = op.outputs[0];
    const auto* root = graph.ops[makers[roots[result]]].as<op::Stored>();
    if (!root || !root->name.empty() || !root->known || root->known->size() != 1) continue;
    const bool is_bias = graph.idiom(op) == Idiom::Fill && graph.shape(result).size() == 1 &&
                         is_float(graph.type(result));
    if (!weights[result] && !is_bias) continue;
    op.body = op::Stored{.source = filled(*root->known, graph.shape(result))};
    op.inputs.clear();
  }
}

}  // namespace quiltsim
