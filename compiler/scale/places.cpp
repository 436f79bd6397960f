#include "compiler/scale/places.h"

#include <algorithm>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/patterns.h"
#include "compiler/graph/scales.h"
#include "compiler/graph/shell_word.h"

namespace quiltsim {

void assign_places(Graph& graph, const std::vector<PlaceRule>& rules) {
  for (const auto& [pattern, place] : rules) {
    Patterns names("--place", {pattern});
    for (Op& op : graph.ops) {
      if (auto* input = op.as<op::Input>(); input && names.match(input->name)) input->place = place;
      if (auto* output = op.as<op::Output>(); output && names.match(output->name))
        output->place = place;
      // A weight's scales live with it, unless a later rule names them.
      auto* stored = op.as<op::Stored>();
      if (stored &&
          (names.match(stored->name) ||
           (stored->name.ends_with(kScalesSuffix) &&
            names.match(stored->name.substr(0, stored->name.size() - kScalesSuffix.size())))))
        stored->place = place;
    }
    names.require_all_used("inputs, outputs and weights");
  }
  for (Op& op : graph.ops) {
    auto* stored = op.as<op::Stored>();
    if (!stored || stored->place != Place::Host) continue;
    require(stored->name.empty() || element_count(graph.shape(op.outputs[0])) <= 1,
            "--place: the weight '{}' cannot live on the host; add --place {} or =remote",
            stored->name, shell_word(stored->name + "=sram"));
    stored->place.reset();
  }
}

Table<TensorId, bool> remote_weights(const Graph& graph, const ScaleOptions& scale) {
  constexpr Bytes kSmallConstant = 4096;
  const Table<TensorId, bool> variables = variables_of(graph);
  Table<TensorId, bool> remote(graph.tensors.size());
  for (const Op& op : graph.ops) {
    const auto* stored = op.as<op::Stored>();
    if (!stored || !(stored->place ? stored->place == Place::Remote : scale.phases.has_value()))
      continue;
    const TensorId tensor = op.outputs[0];
    remote[tensor] =
        element_count(graph.shape(tensor)) > 1 &&
        (variables[tensor] || !stored->name.empty() || graph.bytes(tensor) >= kSmallConstant);
  }
  return remote;
}

bool uses_remote_memory(const Graph& graph, const ScaleOptions& scale) {
  return scale.phases || std::ranges::any_of(graph.ops, [](const Op& op) {
           return std::visit(
               [](const auto& body) {
                 if constexpr (requires { body.place; }) return body.place == Place::Remote;
                 return false;
               },
               op.body);
         });
}

RemoteHomes::RemoteHomes(Graph& graph) : graph_(graph), variables_(variables_of(graph)) {
  for (const Op& op : graph.ops) {
    if (const auto* stored = op.as<op::Stored>()) stored_[op.outputs[0]] = *stored;
  }
}

RemoteId RemoteHomes::of(TensorId tensor) {
  RemoteId& home = homes_[tensor];
  if (home.valid()) return home;
  const auto& [type, shape, name] = graph_.tensors[tensor];
  const auto stored = stored_.find(tensor);
  return home = graph_.execution.remotes.add(
             stored == stored_.end() ? RemoteTensor{name, type, shape}
                                     : RemoteTensor{stored->second.name, type, shape,
                                                    stored->second.source, variables_[tensor]});
}

void hand_over_remotely(Graph& graph, RemoteHomes& homes) {
  for (Op& op : std::exchange(graph.ops, {})) {
    const auto is_empty = [&](TensorId tensor) { return graph.bytes(tensor) == 0; };
    auto* input = op.as<op::Input>();
    auto* output = op.as<op::Output>();
    if (input && input->place == Place::Remote && !std::ranges::all_of(op.outputs, is_empty)) {
      input->remote = homes.of(op.outputs[0]);
      graph.ops.push_back({*input, {}, {}, op.stamp()});
      op.body = op::Load{input->remote};
    } else if (output && output->place == Place::Remote &&
               !std::ranges::all_of(op.inputs, is_empty)) {
      // The tensor may be a variable, whose own home must keep its value.
      const auto& [type, shape, name] = graph.tensors[op.inputs[0]];
      output->remote = graph.execution.remotes.add({output->name, type, shape});
      graph.ops.push_back(
          {op::Store{output->remote}, std::exchange(op.inputs, {}), {}, op.stamp()});
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace quiltsim
