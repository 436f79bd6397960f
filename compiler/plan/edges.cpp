#include "compiler/plan/edges.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/graph/editing.h"
#include "vertices/lanes.h"

namespace quiltsim {
namespace {

/// From about this many partial results on, two steps combine them sooner than one.
constexpr int64_t kManyParts = 48;
constexpr int64_t kElementsPerGroup = 16;
/// With lanes across rows, a tile that owns a row receives a group of them. Of rows this long, that
/// takes much of its memory.
constexpr int64_t kLongRow = 2048;

bool can_combine(const Graph& graph, const Op& maker, const Op& next, int parts_rank,
                 const Table<TensorId, int32_t>& read_counts) {
  if (!expr_of(next)) return false;
  const auto& compute = *next.as<op::Compute>();
  if (!compute.reduced.empty() || std::ssize(compute.extents) + parts_rank > kMaxRank ||
      element_count(compute.extents) > element_count(graph.shape(maker.outputs[0]))) {
    return false;
  }
  return std::ranges::all_of(maker.outputs, [&](TensorId output) {
    int32_t reads = 0;
    for (size_t k = 0; k < next.inputs.size(); ++k) {
      reads += next.inputs[k] == output && compute.reads[k].guards.empty() ? 1 : 0;
    }
    return reads == read_counts[output];
  });
}

bool only_rounds(const Graph& graph, const Op& product, const Op& next,
                 const Table<TensorId, int32_t>& read_counts) {
  const TensorId sums = product.outputs[0];
  if (!std::holds_alternative<op::Product>(product.as<op::Compute>()->body) ||
      graph.type(sums) != DType::F32 || !expr_of(next) || next.inputs != product.outputs ||
      read_counts[sums] != 1 || !is_half(graph.type(next.outputs[0])) ||
      graph.shape(next.outputs[0]) != graph.shape(sums)) {
    return false;
  }
  const Op plain = copy_op(graph, {sums}, {next.outputs[0]}, {});
  return *expr_of(plain) == *expr_of(next) &&
         plain.as<op::Compute>()->reads == next.as<op::Compute>()->reads;
}

/// The dimension of a reduction's input that its longest plain sum walks, or -1.
int summed_dimension(const op::Compute& product, size_t input) {
  const Access& read = product.reads[input];
  int best = -1;
  int64_t longest = kElementsPerGroup - 1;
  for (int dim = 0; dim < std::ssize(read.dims); ++dim) {
    const int axis = axis_along(read, dim, product.extents);
    if (axis < 0 || read.dims[dim].terms.size() > 1 || !product.reduced.has(axis) ||
        product.extents[axis] <= longest)
      continue;
    best = dim;
    longest = product.extents[axis];
  }
  return best;
}

class EdgeFinder {
 public:
  EdgeFinder(const Graph& graph, int64_t tiles)
      : graph_(graph),
        tiles_(tiles),
        read_counts_(read_counts_of(graph)),
        assigned_(graph.tensors.size()) {
    for (const Op& op : graph.ops) {
      if (op.as<op::Assign>()) assigned_[op.inputs[1]] = true;
    }
  }

  /// Partial results are large, so only the op that runs next may take them.
  Edges of(const Op& op, const Op* next) const {
    Edges edges;
    const auto* compute = op.as<op::Compute>();
    if (!compute) return edges;
    const bool is_product = std::holds_alternative<op::Product>(compute->body);
    const bool has_long_rows = expr_of(op) && !can_share_reduction(*compute) &&
                               volume(compute->extents, compute->reduced) >= kLongRow;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const bool cares = is_product ? k < 2 : has_long_rows;
      edges.preferred_lanes.push_back(cares ? summed_dimension(*compute, k) : -1);
    }
    const int parts_rank = std::popcount(compute->reduced.bits);
    edges.may_share =
        can_share_reduction(*compute) && std::ssize(compute->extents) + parts_rank <= kMaxRank;
    if (!edges.may_share) return edges;
    const bool updates = next && std::ranges::any_of(next->outputs, [&](TensorId output) {
                           return assigned_[output];
                         });
    if (next && !updates && only_rounds(graph_, op, *next, read_counts_)) {
      edges.wide_sums = graph_.type(op.outputs[0]);
    } else {
      edges.reader_combines = next && can_combine(graph_, op, *next, parts_rank, read_counts_);
    }
    // The reader has few tiles to work on if the result is small, or if it must follow a variable.
    const bool is_small =
        ceil_div(element_count(graph_.shape(op.outputs[0])), kElementsPerGroup) <= 2 * tiles_;
    edges.two_levels = volume(compute->extents, compute->reduced) >= kManyParts &&
                       tiles_ >= kManyParts && (is_small || updates);
    return edges;
  }

 private:
  const Graph& graph_;
  int64_t tiles_;
  Table<TensorId, int32_t> read_counts_;
  Table<TensorId, bool> assigned_;
};

}  // namespace

std::vector<Edges> find_edges(Graph& graph, int64_t tiles, bool fuse) {
  const EdgeFinder finder(graph, tiles);
  std::vector<Op> ops = std::exchange(graph.ops, {});
  graph.ops.reserve(ops.size());
  std::vector<Edges> edges;
  for (size_t position = 0; position < ops.size(); ++position) {
    const bool has_next =
        position + 1 < ops.size() && ops[position + 1].site.loop == ops[position].site.loop;
    edges.push_back(finder.of(ops[position], has_next ? &ops[position + 1] : nullptr));
    if (!fuse && !expr_of(ops[position])) edges.back().reader_combines = false;
    Op& op = graph.ops.emplace_back(std::move(ops[position]));
    if (!edges.back().wide_sums) continue;
    op.outputs = ops[++position].outputs;
    note_fusion(op.origin, ops[position].origin);
  }
  return edges;
}

}  // namespace quiltsim
