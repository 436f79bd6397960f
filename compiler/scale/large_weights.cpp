#include "compiler/scale/large_weights.h"

#include <algorithm>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/editing.h"
#include "compiler/passes/passes.h"
#include "compiler/scale/phases.h"
#include "compiler/scale/row_lookups.h"

namespace quiltsim {
namespace {

/// Pieces are whole passes of the matrix unit.
constexpr int64_t kGrain = 16;

TensorSource piece_of(const TensorSource& whole, const Shape& shape, int dim, int64_t start,
                      int64_t extent) {
  if (!whole) return {};
  return [=] {
    const Tensor all = whole();
    Shape part = shape;
    part[dim] = extent;
    Tensor piece(all.type, part);
    const Bytes inner = row_major_strides(shape)[dim] * size_of(all.type);
    for (Bytes from = start * inner, to = 0; to < std::ssize(piece.bytes);
         from += shape[dim] * inner, to += extent * inner)
      std::copy_n(all.bytes.begin() + from, extent * inner, piece.bytes.begin() + to);
    return piece;
  };
}

/// A dimension of a read, and the kept axis that it alone follows.
struct Seam {
  int dim = -1;
  int axis = -1;
};

int dim_following(const op::Compute& compute, size_t k, const Shape& shape, int axis) {
  const Access& read = compute.reads[k];
  const auto dim = std::ranges::find(read.dims, Index::of(axis)) - read.dims.begin();
  const auto uses = std::ranges::count_if(
      read.dims, [&](const Index& index) { return read.axes_of(index).has(axis); });
  const bool follows = read.guards.empty() && !compute.reduced.has(axis) && uses == 1 &&
                       dim < std::ssize(shape) && shape[dim] == compute.extents[axis];
  return follows ? static_cast<int>(dim) : -1;
}

Seam longest_seam(const op::Compute& compute, size_t k, const Shape& shape) {
  Seam best;
  for (int axis = 0; axis < std::ssize(compute.extents); ++axis) {
    const int dim = dim_following(compute, k, shape, axis);
    if (dim >= 0 && (best.dim < 0 || shape[dim] > shape[best.dim])) best = {dim, axis};
  }
  return best;
}

/// The weight's scales are cut with it.
void add_pieces(Builder& builder, const Op& op, const CutWeights& constants, Seam seam,
                int64_t each) {
  Graph& graph = builder.graph();
  const int64_t whole = op.as<op::Compute>()->extents[seam.axis];
  builder.follow(op);
  std::vector<TensorId> results;
  for (int64_t start = 0; start < whole; start += each) {
    Op part = op;
    auto& compute = *part.as<op::Compute>();
    const int64_t extent = compute.extents[seam.axis] = std::min(each, whole - start);
    std::vector<Index> shifted = Access::identity(compute.extents.size()).dims;
    shifted[seam.axis].offset = start;
    for (size_t k = 0; k < compute.reads.size(); ++k) {
      const auto& stored = constants[op.inputs[k]];
      const TensorInfo weight = graph.tensors[op.inputs[k]];
      const int dim = dim_following(*op.as<op::Compute>(), k, weight.shape, seam.axis);
      if (!stored || dim < 0) {
        compute.reads[k] = substitute(compute.reads[k], shifted);
        continue;
      }
      Shape shape = weight.shape;
      shape[dim] = extent;
      const std::string name = fmt::format("{}[{}:{}]", stored->name, start, start + extent);
      part.inputs[k] =
          builder.stored({.name = name,
                          .source = piece_of(stored->source, weight.shape, dim, start, extent),
                          .place = stored->place},
                         weight.type, shape);
    }
    TensorInfo result = graph.tensors[op.outputs[0]];
    result.shape[seam.axis] = extent;
    results.push_back(part.outputs[0] = graph.tensors.add(result));
    graph.ops.push_back(std::move(part));
  }
  graph.ops.push_back({op::Concat{seam.axis}, results, op.outputs, op.stamp()});
}

}  // namespace

bool add_in_pieces(Builder& builder, const Op& op, size_t read, const CutWeights& weights,
                   const std::function<int64_t(int64_t)>& piece) {
  const op::Compute& compute = *op.as<op::Compute>();
  const Seam seam = longest_seam(compute, read, builder.shape(op.inputs[read]));
  if (seam.dim < 0 || compute.extents[seam.axis] == 1) return false;
  add_pieces(builder, op, weights, seam, piece(compute.extents[seam.axis]));
  return true;
}

void split_large_weights(Graph& graph, const ScaleOptions& scale, Bytes chip_bytes) {
  // With views bound, an op's access says how it reads the weight itself.
  expand_composites(graph);
  remove_dead_code(graph);
  bind_views(graph);
  const Table<TensorId, bool> variables = variables_of(graph);
  const Table<TensorId, bool> remote = remote_weights(graph, scale);
  CutWeights constants(graph.tensors.size());
  Bytes total = 0;
  for (const Op& op : graph.ops) {
    if (!op.as<op::Stored>() || !remote[op.outputs[0]]) continue;
    total += graph.bytes(op.outputs[0]);
    if (!variables[op.outputs[0]]) constants[op.outputs[0]] = *op.as<op::Stored>();
  }
  const int64_t phases = scale.phases.value_or(kAutoPhases);
  const Bytes limit =
      std::max<Bytes>({1, phase_bytes(chip_bytes), phases == kAutoPhases ? 0 : total / phases});

  Builder builder(graph);
  const auto split = [&](const Op& op) {
    const auto* compute = op.as<op::Compute>();
    if (!compute || !(std::holds_alternative<op::Product>(compute->body) ||
                      std::holds_alternative<op::Gather>(compute->body)))
      return false;
    const auto is_large = [&](TensorId tensor) {
      return !(constants.contains(tensor) && constants[tensor]) &&
             graph.bytes(tensor) > largest_whole_tensor(chip_bytes);
    };
    if (op.site.loop.valid() || takes_few_rows(graph, op) ||
        std::ranges::any_of(op.inputs, is_large) || is_large(op.outputs[0]))
      return false;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      if (!constants[op.inputs[k]] || graph.bytes(op.inputs[k]) <= limit) continue;
      const auto piece = [&](int64_t whole) {
        const int64_t each = ceil_div(whole, ceil_div(graph.bytes(op.inputs[k]), limit));
        return each > kGrain ? each / kGrain * kGrain : each;
      };
      if (add_in_pieces(builder, op, k, constants, piece)) return true;
    }
    return false;
  };
  for (Op& op : std::exchange(graph.ops, {})) {
    if (!split(op)) graph.ops.push_back(std::move(op));
  }
}

}  // namespace quiltsim
