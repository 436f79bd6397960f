#include "compiler/graph/editing.h"

#include <algorithm>
#include <utility>

#include "compiler/graph/formula.h"

namespace quiltsim {
namespace {

template <typename Visit>
void for_each_index(Access& access, Visit visit) {
  for (Index& index : access.dims) visit(index);
  for (Guard& guard : access.guards) visit(guard.index);
  for (Digit& digit : access.digits) visit(digit.base);
}

void drop_unused_digits(Access& access) {
  for (auto k = std::ssize(access.digits) - 1; k >= 0; --k) {
    const auto variable = static_cast<int32_t>(kMaxRank + k);
    bool used = false;
    for_each_index(access,
                   [&](const Index& index) { used = used || index.coefficient(variable) != 0; });
    if (used) continue;
    access.digits.erase(access.digits.begin() + k);
    for_each_index(access, [&](Index& index) {
      for (Term& term : index.terms) term.variable -= term.variable > variable ? 1 : 0;
    });
  }
}

/// The share of points at which a guard holds. Its longest axis is counted in closed form.
double share_holding(const Guard& guard, const Shape& extents) {
  const auto& terms = guard.index.terms;
  if (terms.empty() || terms.back().variable >= kMaxRank) return 1;
  const auto [longest, coefficient] =
      std::ranges::max(terms, {}, [&](const Term& term) { return extents[term.variable]; });
  Shape others(extents.size(), 1);
  for (const Term& term : terms)
    others[term.variable] = term.variable == longest ? 1 : extents[term.variable];
  double holding = 0;
  Shape point(extents.size());
  do {
    const int64_t base =
        coefficient > 0 ? guard.index.at(point) : guard.size - 1 - guard.index.at(point);
    const int64_t first = std::max<int64_t>(0, ceil_div(-base, std::abs(coefficient)));
    const int64_t end =
        std::min(extents[longest], ceil_div(guard.size - base, std::abs(coefficient)));
    holding += static_cast<double>(std::max<int64_t>(0, end - first));
  } while (advance(point, others));
  return holding / static_cast<double>(extents[longest] * element_count(others));
}

}  // namespace

Expr* expr_of(Op& op) {
  auto* compute = op.as<op::Compute>();
  return compute ? std::get_if<Expr>(&compute->body) : nullptr;
}

const Expr* expr_of(const Op& op) {
  const auto* compute = op.as<op::Compute>();
  return compute ? std::get_if<Expr>(&compute->body) : nullptr;
}

Op copy_op(const Graph& graph, std::vector<TensorId> from, std::vector<TensorId> to, Stamp stamp) {
  op::Compute copy{.extents = graph.shape(from[0])};
  Expr& expr = copy.body.emplace<Expr>();
  for (int32_t k = 0; k < std::ssize(from); ++k) {
    simplify(copy.reads.emplace_back(Access::identity(copy.extents.size())), copy.extents);
    expr.results.push_back({Val::load(expr, k, graph.type(from[k])).to(graph.type(to[k])).node()});
  }
  return {std::move(copy), std::move(from), std::move(to), std::move(stamp)};
}

std::vector<int32_t> splice(Expr& into, const Expr& from, const std::vector<int32_t>& loads) {
  std::vector<int32_t> places;
  for (ExprNode node : from.nodes) {
    for (int k = 0; k < info(node.fn).arity; ++k) node.args[k] = places[node.args[k]];
    places.push_back(node.fn == Fn::Load ? loads[node.args[0]] : into.add(node));
  }
  return places;
}

int32_t add_read(const Graph& graph, Op& op, TensorId tensor, const Access& access) {
  std::vector<Access>& reads = op.as<op::Compute>()->reads;
  int32_t k = 0;
  while (k < std::ssize(reads) && (op.inputs[k] != tensor || reads[k] != access)) ++k;
  if (k == std::ssize(reads)) {
    reads.push_back(access);
    op.inputs.push_back(tensor);
  }
  return Val::load(*expr_of(op), k, graph.type(tensor)).node();
}

void prune(Op& op) {
  Expr& expr = *expr_of(op);
  // It runs on every op after every pass, so it keeps its storage.
  thread_local std::vector<bool> needed;
  needed.assign(expr.nodes.size(), false);
  for (const ExprResult& result : expr.results) needed[result.node] = true;
  for (auto k = std::ssize(needed) - 1; k >= 0; --k) {
    for (int n = 0; needed[k] && n < info(expr.nodes[k].fn).arity; ++n) {
      needed[expr.nodes[k].args[n]] = true;
    }
  }
  std::vector<Access>& reads = op.as<op::Compute>()->reads;
  if (std::ranges::count(needed, false) == 0 &&
      std::ranges::count(expr.nodes, Fn::Load, &ExprNode::fn) == std::ssize(reads)) {
    return;
  }
  const std::vector<ExprNode> nodes = std::exchange(expr.nodes, {});
  const std::vector<Access> old_reads = std::exchange(reads, {});
  const std::vector<TensorId> old_inputs = std::exchange(op.inputs, {});
  std::vector<int32_t> places(nodes.size());
  for (size_t k = 0; k < nodes.size(); ++k) {
    if (!needed[k]) continue;
    ExprNode node = nodes[k];
    for (int n = 0; n < info(node.fn).arity; ++n) node.args[n] = places[node.args[n]];
    if (node.fn == Fn::Load) {
      reads.push_back(old_reads[node.args[0]]);
      op.inputs.push_back(old_inputs[node.args[0]]);
      node.args[0] = static_cast<int32_t>(reads.size()) - 1;
    }
    places[k] = expr.add(node);
  }
  for (ExprResult& result : expr.results) result.node = places[result.node];
}

Access compose(Access outer, const Access& inner) {
  Access moved = inner;
  for_each_index(moved, [&](Index& index) {
    for (Term& term : index.terms) {
      if (term.variable >= kMaxRank) term.variable += static_cast<int32_t>(outer.digits.size());
    }
  });
  moved = substitute(std::move(moved), outer.dims);
  outer.dims = std::move(moved.dims);
  outer.digits.insert(outer.digits.end(), moved.digits.begin(), moved.digits.end());
  outer.guards.insert(outer.guards.end(), moved.guards.begin(), moved.guards.end());
  if (!inner.guards.empty()) outer.fill = inner.fill;
  return outer;
}

void simplify(Access& access, const Shape& extents) {
  const std::vector<Interval> ranges = access.ranges(box_of(extents));
  for_each_index(access, [&](Index& index) {
    std::erase_if(index.terms, [&](const Term& term) {
      const Interval& range = ranges[term.variable];
      if (range.size() == 1) index.offset += term.coefficient * range.low;
      return range.size() == 1;
    });
  });
  std::erase_if(access.guards, [&](const Guard& guard) {
    const Interval range = range_of(guard.index, ranges);
    return range.low >= 0 && range.high < guard.size;
  });
  if (access.guards.empty()) access.fill = {};
  drop_unused_digits(access);
}

bool is_aligned(const Access& access, const Shape& extents, const Shape& shape) {
  if (!access.guards.empty() || shape.size() != extents.size()) return false;
  for (int32_t dim = 0; dim < std::ssize(shape); ++dim) {
    const bool own = shape[dim] == extents[dim] && access.dims[dim] == Index::of(dim);
    if (!own && !(shape[dim] == 1 && access.dims[dim] == Index{})) return false;
  }
  return true;
}

bool can_share_reduction(const op::Compute& compute) {
  if (volume(compute.extents, compute.reduced) == 1) return false;
  const auto* expr = std::get_if<Expr>(&compute.body);
  if (!expr) return true;
  const std::vector<int> depths = sweep_depths(*expr);
  return std::ranges::all_of(expr->results, [&](const ExprResult& result) {
    return result.per_row && is_reduction(expr->nodes[result.node].fn) && depths[result.node] == 1;
  });
}

double useful_points(const op::Compute& compute) {
  double points = 1;
  for (const int64_t extent : compute.extents) points *= static_cast<double>(extent);
  // A product's scales and zero points repeat its operands' guards.
  const size_t reads = std::holds_alternative<op::Product>(compute.body) ? 2 : compute.reads.size();
  for (const Access& read : std::span(compute.reads).first(reads)) {
    for (const Guard& guard : read.guards) points *= share_holding(guard, compute.extents);
  }
  return points;
}

Table<TensorId, bool> variables_of(const Graph& graph) {
  Table<TensorId, bool> variables(graph.tensors.size());
  for (const Op& op : graph.ops) {
    if (op.as<op::Assign>()) variables[op.inputs[0]] = true;
  }
  return variables;
}

Table<TensorId, int32_t> read_counts_of(const Graph& graph) {
  Table<TensorId, int32_t> counts(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (const TensorId input : op.inputs) ++counts[input];
  }
  return counts;
}

void note_fusion(Origin& origin, const Origin& other) {
  const auto note = [&](const std::string& name) {
    if (name != origin.name && !std::ranges::count(origin.fused, name))
      origin.fused.push_back(name);
  };
  note(other.name);
  std::ranges::for_each(other.fused, note);
}

}  // namespace quiltsim
