#include "compiler/scale/row_lookups.h"

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

/// The axes that run over the indices come first, then those of a row, then the table's own.
int index_axes(const Graph& graph, const Op& op) {
  return static_cast<int>(op.as<op::Compute>()->extents.size() - graph.shape(op.inputs[0]).size());
}

}  // namespace

bool takes_few_rows(const Graph& graph, const Op& op) {
  const auto* compute = op.as<op::Compute>();
  const auto* gather = compute ? std::get_if<op::Gather>(&compute->body) : nullptr;
  if (!gather || index_axes(graph, op) < 0 || gather->axis + 1 != std::ssize(compute->extents))
    return false;
  const Shape& table = graph.shape(op.inputs[0]);
  const int leading = index_axes(graph, op);
  Access rows{{Index::of(gather->axis)}};
  Shape shape = {compute->extents[gather->axis]};
  for (int axis = leading; axis < gather->axis; ++axis) {
    rows.dims.push_back(Index::of(axis));
    shape.push_back(compute->extents[axis]);
  }
  simplify(rows, compute->extents);
  return compute->reads[0] == rows && shape == table &&
         (compute->reads[1].axes() - AxisSet::first(leading)).empty() &&
         volume(compute->extents, AxisSet::first(leading)) < table[0];
}

void add_row_fetch(Graph& graph, const Op& op, RemoteId table) {
  Builder builder(graph);
  builder.follow(op);
  const op::Compute& compute = *op.as<op::Compute>();
  Shape shape(compute.extents.begin(), compute.extents.begin() + index_axes(graph, op));
  if (shape.empty()) shape = {1};
  const TensorId indices = builder.compute(shape, {}, {compute.reads[1]}, {op.inputs[1]},
                                           [](const auto& v) { return v[0]; });
  const std::string name = graph.tensors[indices].name = "indices of " + op.origin.name;
  const RemoteId numbers = graph.execution.remotes.add({name, graph.type(indices), shape});
  builder.add(op::Store{numbers}, {indices}, {});
  // Narrow rows are converted once they have arrived.
  TensorInfo rows = graph.tensors[op.outputs[0]];
  rows.type = graph.type(op.inputs[0]);
  const bool converts = rows.type != graph.type(op.outputs[0]);
  const std::vector<TensorId> loaded = {converts ? graph.tensors.add(rows) : op.outputs[0]};
  graph.ops.push_back({op::Load{.from = table, .rows = numbers}, {}, loaded, op.stamp()});
  if (converts) graph.ops.push_back(copy_op(graph, loaded, op.outputs, op.stamp()));
}

void fetch_rows(Graph& graph, const ScaleOptions& scale, RemoteHomes& homes) {
  const Table<TensorId, bool> remote = remote_weights(graph, scale);
  for (Op& op : std::exchange(graph.ops, {})) {
    if (op.inputs.empty() || !remote[op.inputs[0]] || op.site.loop.valid() ||
        !takes_few_rows(graph, op)) {
      graph.ops.push_back(std::move(op));
    } else {
      add_row_fetch(graph, op, homes.of(op.inputs[0]));
    }
  }
}

}  // namespace quiltsim
