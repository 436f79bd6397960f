#include <algorithm>

#include "compiler/graph/loops.h"

namespace quiltsim {
namespace {

bool has_shape(const Shape& shape, const Shape& extents, AxisSet dropped) {
  bool equal = shape.size() == extents.size();
  for (int axis = 0; equal && axis < std::ssize(shape); ++axis)
    equal = shape[axis] == (dropped.has(axis) ? 1 : extents[axis]);
  return equal;
}

/// `types` is only storage.
void verify_compute(const Graph& graph, const Op& op, const op::Compute& compute,
                    std::vector<DType>& types) {
  const std::string& name = op.origin.name;
  ensure(compute.reads.size() == op.inputs.size(), "{}: an input has no access", name);
  for (size_t k = 0; k < op.inputs.size(); ++k) {
    ensure(compute.reads[k].dims.size() == graph.shape(op.inputs[k]).size() &&
               (compute.reads[k].axes() - AxisSet::first(compute.extents.size())).empty(),
           "{}: access {} has the wrong rank", name, k);
  }
  const auto* expr = std::get_if<Expr>(&compute.body);
  ensure(op.outputs.size() == (expr ? expr->results.size() : 1), "{}: wrong output count", name);
  for (size_t k = 0; k < op.outputs.size(); ++k) {
    const bool per_row = !expr || expr->results[k].per_row;
    ensure(has_shape(graph.shape(op.outputs[k]), compute.extents,
                     per_row ? compute.reduced : AxisSet{}),
           "{}: output {} has the wrong shape", name, k);
  }
  if (!expr) return;
  types.clear();
  for (const TensorId input : op.inputs) types.push_back(graph.type(input));
  try {
    check(*expr, types);
  } catch (const InputError& error) {
    throw InternalError(fmt::format("{}: {}", name, error.what()));
  }
  for (size_t k = 0; k < op.outputs.size(); ++k) {
    ensure(graph.type(op.outputs[k]) == expr->nodes[expr->results[k].node].type,
           "{}: output {} has the wrong type", name, k);
  }
}

/// After its loop, a carried value holds what the last trip gave it, or its start if none ran.
bool follows_loop(const Graph& graph, const Op& later, LoopId loop) {
  return loop.valid() && std::ranges::count(nest_of(graph.loops, later.site.loop), loop) == 0;
}

/// Stored tensors exist from the start, wherever they are listed.
void verify_loops(const Graph& graph) {
  Table<LoopId, bool> begun(graph.loops.size());
  std::vector<LoopId> open;
  for (const Op& op : graph.ops) {
    if (op.as<op::Stored>() || (open.empty() && !op.site.loop.valid())) continue;
    ensure(!op.site.loop.valid() || graph.loops.contains(op.site.loop), "{}: its loop is unknown",
           op.origin.name);
    const std::vector<LoopId> nest = nest_of(graph.loops, op.site.loop);
    for (auto loop = std::ranges::mismatch(nest, open).in1; loop != nest.end(); ++loop) {
      ensure(!begun[*loop], "{}: lies apart from the rest of its loop", op.origin.name);
      begun[*loop] = true;
    }
    open = nest;
  }
}

}  // namespace

void verify(const Graph& graph) {
  verify_loops(graph);
  Table<TensorId, TensorId> roots(graph.tensors.size());
  Table<TensorId, const Op*> makers(graph.tensors.size());
  std::vector<DType> types;
  Table<TensorId, const Op*> assignments(graph.tensors.size());
  for (const Op& op : graph.ops) {
    const std::string& name = op.origin.name;
    for (const TensorId input : op.inputs) {
      ensure(roots.contains(input) && roots[input].valid(), "{}: an input is not made yet", name);
      // Assigning again reads nothing, as when a step's update clears an accumulator.
      const bool overwrites = op.as<op::Assign>() && input == op.inputs[0];
      const Op* assignment = assignments[roots[input]];
      ensure(overwrites || !assignment || follows_loop(graph, op, assignment->site.loop),
             "{}: reads a variable after its assignment", name);
    }
    for (const TensorId output : op.outputs) {
      ensure(roots.contains(output) && !roots[output].valid(), "{}: an output is made twice", name);
      roots[output] = op.is_view() ? roots[op.inputs[0]] : output;
      makers[output] = &op;
    }
    if (const auto* compute = op.as<op::Compute>()) {
      verify_compute(graph, op, *compute, types);
    } else if (const auto* deferred = op.as<op::Deferred>()) {
      verify_compute(graph, op, deferred->compute, types);
    } else if (op.as<op::Assign>()) {
      const TensorId variable = op.inputs[0];
      ensure((op.site.loop.valid() ? !makers[variable]->as<op::Stored>()
                                   : makers[variable]->as<op::Stored>() != nullptr) &&
                 graph.shape(variable) == graph.shape(op.inputs[1]) &&
                 graph.type(variable) == graph.type(op.inputs[1]),
             "{}: a value does not suit its variable", name);
      assignments[variable] = &op;
    } else if (op.as<op::Reshape>()) {
      ensure(element_count(graph.shape(op.inputs[0])) == element_count(graph.shape(op.outputs[0])),
             "{}: a reshape changes the element count", name);
    }
  }
}

}  // namespace quiltsim
