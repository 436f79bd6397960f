// Decides which reductions stay whole on one tile, and which tiles may share.

#include <algorithm>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/formula.h"
#include "compiler/passes/passes.h"

namespace quiltsim {
namespace {

/// One tile sweeps this many points in about the time that combining partial results takes.
constexpr int64_t kShortRow = 1024;
/// Rows across the lanes come several at a time.
constexpr int64_t kRowsPerVector = 4;

bool has_short_rows(const op::Compute& compute, int64_t tiles) {
  int longest = -1;
  int count = 0;
  for (int axis = 0; axis < std::ssize(compute.extents); ++axis) {
    if (compute.extents[axis] == 1) continue;
    longest = axis;
    count += compute.reduced.has(axis) ? 1 : 0;
  }
  const bool along_lanes = count == 0 || (count == 1 && compute.reduced.has(longest));
  const int64_t row = volume(compute.extents, compute.reduced) * (along_lanes ? 1 : kRowsPerVector);
  return row <= std::max(kShortRow, volume(compute.extents, AxisSet::first(kMaxRank)) / tiles);
}

bool can_join(const Graph& graph, const Op& host, const Op& guest, FusionLimits limits) {
  if (!expr_of(host) || !expr_of(guest) || host.site.pass != guest.site.pass ||
      !limits.allows(host.site, guest.site) ||
      expr_of(host)->nodes.size() + expr_of(guest)->nodes.size() > kMostFusedNodes ||
      host.inputs.size() > kMostFusedReads) {
    return false;
  }
  const auto& rows = *host.as<op::Compute>();
  const auto& other = *guest.as<op::Compute>();
  const bool same_space = other.extents == rows.extents;
  const bool sibling = same_space && other.reduced == rows.reduced;
  if (rows.reduced.empty() ||
      !(sibling || (other.reduced.empty() &&
                    (same_space || other.extents == row_shape(rows.extents, rows.reduced))))) {
    return false;
  }
  bool depends = false;
  bool shares = false;
  for (size_t k = 0; k < guest.inputs.size(); ++k) {
    const TensorId input = guest.inputs[k];
    shares = shares || std::ranges::count(host.inputs, input) != 0;
    if (std::ranges::count(host.outputs, input) == 0) continue;
    if (!is_aligned(other.reads[k], same_space ? rows.extents : other.extents,
                    graph.shape(input)) ||
        (!same_space && graph.shape(input) != other.extents)) {
      return false;
    }
    depends = true;
  }
  return depends ? has_short_rows(rows, limits.tiles) : sibling && shares;
}

void join(const Graph& graph, Op& host, const Op& guest) {
  const auto& other = *guest.as<op::Compute>();
  Expr& expr = *expr_of(host);
  std::vector<int32_t> loads;
  for (size_t k = 0; k < guest.inputs.size(); ++k) {
    const auto made = std::ranges::find(host.outputs, guest.inputs[k]);
    loads.push_back(made == host.outputs.end()
                        ? add_read(graph, host, guest.inputs[k], other.reads[k])
                        : expr.results[made - host.outputs.begin()].node);
  }
  const std::vector<int32_t> places = splice(expr, *expr_of(guest), loads);
  const bool in_row_space = other.extents != host.as<op::Compute>()->extents;
  for (const auto& [node, per_row] : expr_of(guest)->results) {
    expr.results.push_back({places[node], in_row_space || (per_row && !other.reduced.empty())});
  }
  host.outputs.insert(host.outputs.end(), guest.outputs.begin(), guest.outputs.end());
  note_fusion(host.origin, guest.origin);
}

/// Splits an expression into its reductions and an element-wise op on their results.
void separate_expression(Graph& graph, Op op) {
  const op::Compute whole = *op.as<op::Compute>();
  const Shape row = row_shape(whole.extents, whole.reduced);
  Op rest = op;
  auto& after = *rest.as<op::Compute>();
  after.extents = row;
  after.reduced = {};
  for (ExprResult& result : expr_of(rest)->results) result.per_row = false;
  Access aligned = Access::identity(row.size());
  simplify(aligned, row);

  Expr& sums = *expr_of(op);
  sums.results.clear();
  op.outputs.clear();
  for (int32_t k = 0; k < std::ssize(sums.nodes); ++k) {
    if (!is_reduction(sums.nodes[k].fn)) continue;
    sums.results.push_back({k, true});
    op.outputs.push_back(graph.tensors.add({sums.nodes[k].type, row, op.origin.name}));
    expr_of(rest)->nodes[k] = {
        Fn::Load, sums.nodes[k].type, {static_cast<int32_t>(rest.inputs.size()), -1, -1}};
    rest.inputs.push_back(op.outputs.back());
    after.reads.push_back(aligned);
  }
  prune(rest);
  graph.ops.push_back(std::move(op));
  graph.ops.push_back(std::move(rest));
}

bool needs_separating(const op::Compute& compute, int64_t tiles) {
  const auto* expr = std::get_if<Expr>(&compute.body);
  return expr && !compute.reduced.empty() && !has_short_rows(compute, tiles) &&
         !can_share_reduction(compute) && std::ranges::max(sweep_depths(*expr)) == 1 &&
         std::ranges::all_of(expr->results, &ExprResult::per_row);
}

}  // namespace

void fuse_rows(Graph& graph, FusionLimits limits) {
  std::optional<Op> open;
  for (Op& op : std::exchange(graph.ops, {})) {
    if (op.as<op::Stored>() || (op.as<op::Input>() && !op.site.loop.valid())) {
      graph.ops.push_back(std::move(op));
      continue;
    }
    if (open && can_join(graph, *open, op, limits)) {
      Op joined = *open;
      join(graph, joined, op);
      if (limits.allows(*expr_of(joined), *expr_of(*open), *expr_of(op))) {
        open = std::move(joined);
        continue;
      }
    }
    if (open) graph.ops.push_back(std::move(*open));
    open = std::move(op);
  }
  if (open) graph.ops.push_back(std::move(*open));
}

void separate_sums(Graph& graph, int64_t tiles) {
  for (Op& op : std::exchange(graph.ops, {})) {
    const auto* compute = op.as<op::Compute>();
    if (compute && needs_separating(*compute, tiles)) {
      separate_expression(graph, std::move(op));
      continue;
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace quiltsim
