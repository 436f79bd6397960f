#include "compiler/slabs/large_tensors.h"

#include <algorithm>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

/// Whether an op can do without its tensors whole in SRAM.
bool can_do_without(const Op& op, const Table<TensorId, bool>& remote_weights) {
  if (op.site.loop.valid()) return false;
  if (op.as<op::Stored>()) return remote_weights[op.outputs[0]];
  if (const auto* input = op.as<op::Input>()) return input->place == Place::Remote;
  if (const auto* output = op.as<op::Output>()) return output->place == Place::Remote;
  return op.as<op::Compute>() || op.as<op::Assign>();
}

}  // namespace

LargeTensors::LargeTensors(Graph& graph, Bytes largest, const ScaleOptions& scale,
                           RemoteHomes* homes)
    : graph_(graph), homes_(homes), variable_of_(graph.tensors.size()) {
  for (TensorId tensor(0); graph.tensors.contains(tensor); ++tensor.value)
    large_.push_back(graph.bytes(tensor) > largest);
  const Table<TensorId, bool> weights = remote_weights(graph, scale);
  const Table<TensorId, int32_t> makers = producers(graph);
  for (const Op& op : graph.ops) {
    if (op.as<op::Assign>()) variable_of_[op.inputs[1]] = op.inputs[0];
    const bool free = can_do_without(op, weights);
    for (const TensorId output : op.outputs) large_[output] = large_[output] && free;
    for (const TensorId input : op.inputs) {
      // Remote memory holds one value of a tensor, so a pipeline's stashes stay in SRAM.
      const Op& maker = graph.ops[makers[input]];
      const bool stashed = graph.execution.lead > 0 && is_forward(maker.site.section) &&
                           !is_forward(op.site.section) && !maker.as<op::Stored>();
      large_[input] = large_[input] && free && !stashed;
    }
  }
  // A variable and its values share their storage. A slab may overwrite only what it alone reads.
  for (const bool variables : {true, false}) {
    for (const Op& op : graph.ops) {
      if (!op.as<op::Assign>()) continue;
      const TensorId variable = op.inputs[0], value = op.inputs[1];
      const Op& maker = graph.ops[makers[value]];
      const op::Compute& compute = *maker.as<op::Compute>();
      bool both = large_[variable] && large_[value];
      for (size_t k = 0; k < maker.inputs.size(); ++k) {
        both = both && (maker.inputs[k] != variable ||
                        is_aligned(compute.reads[k], compute.extents, graph.shape(variable)));
      }
      large_[variables ? variable : value] = both;
    }
  }
}

RemoteId LargeTensors::home_of(TensorId tensor) {
  if (!homes_ || !contains(tensor)) return {};
  return homes_->of(variable_of_[tensor].valid() ? variable_of_[tensor] : tensor);
}

bool LargeTensors::sets_variable(const Op& op) const {
  return std::ranges::any_of(op.outputs, [&](TensorId id) { return variable_of_[id].valid(); });
}

bool LargeTensors::has_hazard(std::span<const Op* const> ops,
                              std::span<const Op* const> later) const {
  for (const Op* writer : ops) {
    for (const TensorId output : writer->outputs) {
      const auto reads = [&](const Op* op) {
        return op != writer && !op->as<op::Assign>() &&
               std::ranges::count(op->inputs, variable_of_[output]) > 0;
      };
      if (variable_of_[output].valid() &&
          (std::ranges::any_of(ops, reads) || std::ranges::any_of(later, reads)))
        return true;
    }
  }
  return false;
}

void LargeTensors::add_outside_loops(Op op) {
  std::vector<TensorId>& tensors = op.outputs.empty() ? op.inputs : op.outputs;
  const RemoteId home = tensors.empty() || op.as<op::Compute>() ? RemoteId() : home_of(tensors[0]);
  if (home.valid()) {
    if (op.as<op::Stored>() || op.as<op::Assign>()) return;
    (op.as<op::Input>() ? op.as<op::Input>()->remote : op.as<op::Output>()->remote) = home;
    tensors.clear();
  }
  graph_.ops.push_back(std::move(op));
}

}  // namespace quiltsim
