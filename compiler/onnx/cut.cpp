#include "compiler/onnx/cut.h"

#include <algorithm>

#include "compiler/graph/shell_word.h"
#include "compiler/onnx/node_order.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

using Names = std::set<std::string, std::less<>>;

bool reads_any(const NodeDef& node, const Names& names) {
  return std::ranges::any_of(names_read(node),
                             [&](std::string_view name) { return names.contains(name); });
}

void add_outputs(const NodeDef& node, Names& names) {
  for (const std::string& name : node.outputs) {
    if (!name.empty()) names.insert(name);
  }
}

void require_tensors(const GraphDef& graph, const std::vector<std::string>& tensors) {
  Names known;
  for (const ValueDef& input : graph.inputs) known.insert(input.name);
  for (const NodeDef& node : graph.nodes) add_outputs(node, known);
  for (const std::string& name : tensors) {
    if (known.contains(name)) continue;
    require(!known.empty(), "--until: the model makes no tensors");
    refuse("--until: the model makes no tensor '{}'; the nearest is '{}'", name,
           nearest_word(name, std::vector<std::string>(known.begin(), known.end())));
  }
}

}  // namespace

GraphDef cut_at(GraphDef graph, const std::vector<std::string>& tensors) {
  require_tensors(graph, tensors);
  Names needed;
  std::vector<ValueDef> outputs;
  for (const std::string& name : tensors) {
    if (!needed.insert(name).second) continue;
    const auto own = std::ranges::find(graph.outputs, name, &ValueDef::name);
    outputs.push_back(own == graph.outputs.end() ? ValueDef{name} : *own);
  }
  const std::vector<const NodeDef*> order = ordered_nodes(graph);
  std::vector<NodeDef> kept;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const auto is_needed = [&](const std::string& name) {
      return !name.empty() && needed.contains(name);
    };
    if (std::ranges::none_of((*node)->outputs, is_needed)) continue;
    for (const std::string_view name : names_read(**node)) needed.emplace(name);
    kept.push_back(**node);
  }
  graph.nodes.assign(kept.rbegin(), kept.rend());
  graph.outputs = std::move(outputs);
  std::erase_if(graph.initializers,
                [&](const TensorDef& tensor) { return !needed.contains(tensor.name); });
  for (ValueDef& input : graph.inputs) input.is_cut_off = !needed.contains(input.name);
  return graph;
}

std::string advice_to_avoid(const GraphDef& graph, const std::set<const NodeDef*>& nodes) {
  // Constants and shapes are not worth an output.
  Names varying, lost, wanted;
  for (const ValueDef& input : graph.inputs) varying.insert(input.name);
  for (const TensorDef& tensor : graph.initializers) varying.erase(tensor.name);
  for (const ValueDef& output : graph.outputs) wanted.insert(output.name);
  const std::vector<const NodeDef*> order = ordered_nodes(graph);
  for (const NodeDef* node : order) {
    if (nodes.contains(node) || reads_any(*node, lost)) {
      add_outputs(*node, lost);
      for (const std::string_view name : names_read(*node)) wanted.emplace(name);
    } else if (node->kind != "Shape" && node->kind != "Size" && reads_any(*node, varying)) {
      add_outputs(*node, varying);
    }
  }
  std::string options;
  for (const NodeDef* node : order) {
    for (const std::string& name : node->outputs) {
      if (varying.contains(name) && wanted.contains(name))
        options += " --until " + shell_word(name);
    }
  }
  return options.empty() ? "" : "\nTo run the part before, add" + options;
}

}  // namespace quiltsim
