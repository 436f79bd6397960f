#include "compiler/alias/graph_aliases.h"

namespace quiltsim {

GraphAliases::GraphAliases(const Graph& graph) : ids_(graph.tensors.size()) {
  for (const Op& op : graph.ops) {
    for (const TensorId output : op.outputs) {
      const Shape& shape = graph.shape(output);
      const auto source = [&] { return ids_[op.inputs[0]]; };
      ids_[output] = std::visit(
          Overloaded{
              [&](op::Reshape) { return analysis_.reshape(source(), shape); },
              [&](const op::Transpose& view) { return analysis_.transpose(source(), view.order); },
              [&](const op::Slice& view) {
                return analysis_.slice(source(), view.starts, shape, view.steps);
              },
              [&](op::Broadcast) { return analysis_.broadcast(source(), shape); },
              [&](const auto&) { return analysis_.storage(shape); },
          },
          op.body);
      tensors_.add(output);
    }
  }
}

void GraphAliases::link_part(const Op& concatenation, size_t k) {
  Shape position;
  for (const Index& index : concatenation.as<op::Compute>()->reads[k].dims)
    position.push_back(-index.offset);
  analysis_.link_part(ids_[concatenation.outputs[0]], ids_[concatenation.inputs[k]], position);
}

std::vector<TensorId> GraphAliases::aliases(TensorId tensor) const {
  std::vector<TensorId> found;
  for (const alias::AliasId id : analysis_.aliases(ids_[tensor])) found.push_back(tensors_[id]);
  return found;
}

}  // namespace quiltsim
