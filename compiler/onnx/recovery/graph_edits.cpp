#include "compiler/onnx/recovery/graph_edits.h"

#include <algorithm>

#include "compiler/onnx/node_order.h"

namespace quiltsim {
namespace {

void add_used_names(const GraphDef& graph, std::set<std::string>& names) {
  for (const ValueDef& value : graph.inputs) names.insert(value.name);
  for (const ValueDef& value : graph.outputs) names.insert(value.name);
  for (const NodeDef& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const GraphDef* inner : subgraphs_of(node)) add_used_names(*inner, names);
  }
}

}  // namespace

GraphDef edited(GraphDef graph, const GraphEdits& edits) {
  for (const auto& [slot, name] : edits.rewired) {
    std::vector<std::string>& inputs = graph.nodes[slot.node].inputs;
    inputs.resize(std::max(inputs.size(), slot.input + 1));
    inputs[slot.input] = name;
  }
  std::vector<NodeDef> nodes;
  for (const auto& [output, input] : edits.transposes) {
    nodes.push_back({output, "Transpose", {input}, {output}});
  }
  for (size_t k = 0; k < graph.nodes.size(); ++k) {
    if (!edits.dropped_nodes.contains(k)) nodes.push_back(std::move(graph.nodes[k]));
  }
  graph.nodes = std::move(nodes);
  std::erase_if(graph.initializers, [&](const TensorDef& tensor) {
    return edits.dropped_initializers.contains(tensor.name);
  });
  for (const auto& [name, tensor] : edits.added) graph.initializers.push_back(tensor);
  return graph;
}

GraphEditor::GraphEditor(const GraphDef& graph) : graph_(graph) {
  add_used_names(graph, names_);
  for (const NodeDef& node : graph.nodes) names_.insert(node.outputs.begin(), node.outputs.end());
  for (const TensorDef& tensor : graph.initializers) {
    initializers_[tensor.name] = &tensor;
    names_.insert(tensor.name);
  }
}

const TensorDef* GraphEditor::initializer(const std::string& name) const {
  const auto found = initializers_.find(name);
  return found == initializers_.end() ? nullptr : found->second;
}

std::string GraphEditor::unused_name(std::string wanted) const {
  while (is_taken(wanted)) wanted += '_';
  return wanted;
}

void GraphEditor::add(const std::string& name, TensorDef values) {
  if (initializer(name)) return;
  values.name = name;
  names_.insert(name);
  edits_.added.emplace(name, std::move(values));
}

void GraphEditor::rewire_transposed(Slot slot, const std::string& name) {
  std::string& output = transposed_names_[name];
  if (output.empty()) names_.insert(output = unused_name(name + ".T"));
  edits_.transposes[output] = name;
  rewire(slot, output);
}

GraphEdits GraphEditor::finish() && {
  if (edits_.rewired.empty()) return std::move(edits_);
  std::set<std::string> before, after;
  add_used_names(graph_, before);
  add_used_names(edited(graph_, edits_), after);
  for (const auto& [name, tensor] : initializers_) {
    if (before.contains(name) && !after.contains(name)) edits_.dropped_initializers.insert(name);
  }
  return std::move(edits_);
}

bool holds_floats(const TensorDef& tensor) {
  return tensor.source && is_float(type_of_code(tensor.type_code));
}

TensorDef transposed(TensorDef matrix) {
  std::ranges::reverse(matrix.shape);
  matrix.source = [source = matrix.source, shape = matrix.shape] {
    const Tensor from = source();
    Tensor to(from.type, shape);
    const Bytes size = size_of(from.type);
    for (int64_t k = 0; k < to.size(); ++k) {
      const int64_t place = k % shape[1] * shape[0] + k / shape[1];
      std::copy_n(&from.bytes[place * size], size, &to.bytes[k * size]);
    }
    return to;
  };
  return matrix;
}

std::optional<Tensor> values_of(const TensorDef& tensor) {
  try {
    return tensor.source();
  } catch (const AbsentWeights&) {
    return std::nullopt;
  }
}

}  // namespace quiltsim
