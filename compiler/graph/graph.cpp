#include "compiler/graph/graph.h"

namespace quiltsim {

bool Op::is_view() const {
  return as<op::Reshape>() || as<op::Transpose>() || as<op::Slice>() || as<op::Broadcast>();
}

bool Op::has_effect() const {
  return as<op::Output>() || as<op::Assign>() || as<op::Store>() || as<op::LoadCode>() ||
         as<op::RingRound>();
}

Table<TensorId, int32_t> producers(const Graph& graph) {
  Table<TensorId, int32_t> positions(graph.tensors.size(), -1);
  for (int32_t position = 0; position < std::ssize(graph.ops); ++position) {
    for (const TensorId output : graph.ops[position].outputs) positions[output] = position;
  }
  return positions;
}

Table<TensorId, TensorId> view_roots(const Graph& graph) {
  Table<TensorId, TensorId> roots(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (const TensorId output : op.outputs) {
      roots[output] = op.is_view() ? roots[op.inputs[0]] : output;
    }
  }
  return roots;
}

Access view_access(const Graph& graph, const Op& view) {
  const Shape& from = graph.shape(view.inputs[0]);
  Access access = Access::identity(from.size());
  for (int dim = 0; dim < std::ssize(from); ++dim) {
    if (const auto* transpose = view.as<op::Transpose>()) {
      access.dims[transpose->order[dim]] = Index::of(dim);
    } else if (const auto* slice = view.as<op::Slice>()) {
      access.dims[dim] = Index::of(dim) * slice->steps[dim] + slice->starts[dim];
    } else if (from[dim] == 1) {
      access.dims[dim] = {};
    }
  }
  return access;
}

Shape row_shape(Shape extents, AxisSet reduced) {
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (reduced.has(axis)) extents[axis] = 1;
  }
  return extents;
}

}  // namespace quiltsim
