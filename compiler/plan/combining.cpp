#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/passes/editing.h"
#include "compiler/plan/schedule.h"

namespace quiltsim {
namespace {

/// From about this many partial results on, two steps combine them sooner than one.
constexpr int64_t kManyParts = 48;
constexpr int64_t kElementsPerGroup = 16;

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
      graph.type(product.inputs[0]) != DType::F16 || graph.type(sums) != DType::F32 ||
      !expr_of(next) || next.inputs != product.outputs || read_counts[sums] != 1 ||
      graph.type(next.outputs[0]) != DType::F16 ||
      graph.shape(next.outputs[0]) != graph.shape(sums)) {
    return false;
  }
  const Op plain = copy_op(graph, {sums}, {next.outputs[0]}, {});
  return *expr_of(plain) == *expr_of(next) &&
         plain.as<op::Compute>()->reads == next.as<op::Compute>()->reads;
}

}  // namespace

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

std::vector<Role> add_combining_ops(Graph& graph, int64_t tiles) {
  Table<TensorId, int32_t> read_counts(graph.tensors.size());
  Table<TensorId, char> assigned(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (const TensorId input : op.inputs) ++read_counts[input];
    if (op.as<op::Assign>()) assigned[op.inputs[1]] = 1;
  }
  std::vector<Op> ops = std::exchange(graph.ops, {});
  std::vector<Role> roles;
  bool rounding_next = false;
  Table<TensorId, char> placed(graph.tensors.size());
  const auto interpose = [&](Role role) {
    Op& maker = graph.ops.back();
    const std::vector<TensorId> results = maker.outputs;
    for (TensorId& output : maker.outputs) output = graph.tensors.add(graph.tensors[output]);
    graph.ops.push_back(copy_op(graph, maker.outputs, results, maker.origin));
    roles.push_back(role);
  };
  for (size_t position = 0; position < ops.size(); ++position) {
    Op& op = ops[position];
    const auto* compute = op.as<op::Compute>();
    for (size_t k = 0; compute && k < op.inputs.size(); ++k) {
      // A tensor that has no layout yet will get the right lanes anyway.
      if (placed[op.inputs[k]] == 0 || !std::holds_alternative<op::Product>(compute->body) ||
          summed_dimension(*compute, k) < 0)
        continue;
      const TensorId turned = graph.tensors.add(graph.tensors[op.inputs[k]]);
      graph.ops.push_back(
          copy_op(graph, {std::exchange(op.inputs[k], turned)}, {turned}, op.origin));
      roles.push_back(Role::Turns);
    }
    for (const TensorId input : op.inputs) {
      if (compute && placed.contains(input)) placed[input] = 1;
    }
    for (const TensorId output : op.outputs) placed[output] = compute ? 1 : 0;
    const int parts_rank = compute ? std::popcount(compute->reduced.bits) : 0;
    const bool shares = compute && can_share_reduction(*compute) &&
                        std::ssize(compute->extents) + parts_rank <= kMaxRank;
    graph.ops.push_back(op);
    roles.push_back(shares ? Role::Shares : Role::Plain);
    if (std::exchange(rounding_next, false)) roles.back() = Role::Rounds;
    if (!shares) continue;
    if (position + 1 < ops.size() && only_rounds(graph, op, ops[position + 1], read_counts) &&
        assigned[ops[position + 1].outputs[0]] == 0) {
      roles.back() = Role::SharesOrRounds;
      rounding_next = true;
    }
    // The next op has few tiles to work on if the result is small, or if it must follow a variable.
    const bool is_small =
        ceil_div(element_count(graph.shape(op.outputs[0])), kElementsPerGroup) <= 2 * tiles;
    const bool updates = position + 1 < ops.size() &&
                         std::ranges::any_of(ops[position + 1].outputs, [&](TensorId output) {
                           return assigned[output] != 0;
                         });
    if (volume(compute->extents, compute->reduced) >= kManyParts && tiles >= kManyParts &&
        (is_small || updates)) {
      interpose(Role::Thins);
    }
    if (position + 1 == ops.size() ||
        !can_combine(graph, op, ops[position + 1], parts_rank, read_counts)) {
      interpose(Role::Finishes);
    }
  }
  return roles;
}

}  // namespace quiltsim
