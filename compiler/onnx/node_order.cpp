#include "compiler/onnx/node_order.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace quiltsim {

std::vector<std::string_view> names_read(const NodeDef& node) {
  std::vector<std::string_view> names(node.inputs.begin(), node.inputs.end());
  for (const GraphDef* graph : subgraphs_of(node)) {
    std::unordered_set<std::string_view> local;
    std::vector<std::string_view> used;
    for (const ValueDef& input : graph->inputs) local.insert(input.name);
    for (const TensorDef& tensor : graph->initializers) local.insert(tensor.name);
    for (const ValueDef& output : graph->outputs) used.emplace_back(output.name);
    for (const NodeDef& inner : graph->nodes) {
      local.insert(inner.outputs.begin(), inner.outputs.end());
      std::ranges::copy(names_read(inner), std::back_inserter(used));
    }
    std::ranges::copy_if(used, std::back_inserter(names),
                         [&](std::string_view name) { return !local.contains(name); });
  }
  return names;
}

std::vector<const GraphDef*> subgraphs_of(const NodeDef& node) {
  std::vector<const GraphDef*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute.value)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

const std::string& label_of(const NodeDef& node) {
  if (!node.name.empty()) return node.name;
  return node.outputs.empty() || node.outputs[0].empty() ? node.kind : node.outputs[0];
}

std::vector<const NodeDef*> ordered_nodes(const GraphDef& graph) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t k = 0; k < graph.nodes.size(); ++k) {
    for (const std::string& name : graph.nodes[k].outputs) {
      require(name.empty() || makers.emplace(name, k).second,
              "node '{}' makes the tensor '{}' a second time", label_of(graph.nodes[k]), name);
    }
  }
  enum class Stage : std::uint8_t { New, Waiting, Placed };
  std::vector<Stage> stages(graph.nodes.size(), Stage::New);
  std::vector<const NodeDef*> order;
  std::vector<size_t> stack;
  for (size_t k = graph.nodes.size(); k > 0; --k) stack.push_back(k - 1);
  while (!stack.empty()) {
    const NodeDef& node = graph.nodes[stack.back()];
    Stage& stage = stages[stack.back()];
    if (stage != Stage::New) {
      if (std::exchange(stage, Stage::Placed) == Stage::Waiting) order.push_back(&node);
      stack.pop_back();
      continue;
    }
    stage = Stage::Waiting;
    for (const std::string_view name : names_read(node)) {
      const auto maker = makers.find(name);
      if (maker == makers.end() || stages[maker->second] == Stage::Placed) continue;
      require(stages[maker->second] == Stage::New,
              "the graph has a cycle through node '{}' and the tensor '{}'", label_of(node), name);
      stack.push_back(maker->second);
    }
  }
  return order;
}

}  // namespace quiltsim
