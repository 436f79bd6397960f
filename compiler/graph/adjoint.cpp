#include "compiler/graph/adjoint.h"

#include <algorithm>
#include <optional>

namespace quiltsim {
namespace {

/// Position r of the target's dimension is step * i + start, for position i of the computed one.
struct Placement {
  int64_t extent = 1;
  int64_t step = 1;
  int64_t start = 0;
};

/// Rewrites an iteration space so that the target's dimensions become its parallel axes.
class Respace {
 public:
  explicit Respace(const Shape& old) : old_(old), axes_(old.size()) {}

  /// False if the index has no direct inverse.
  bool solve(const Index& index, int64_t size) {
    const auto& terms = index.terms;
    if (terms.empty()) {
      placements.push_back({1, 1, index.offset});
      return true;
    }
    if (terms.size() == 1 && axes_[terms[0].variable]) {  // A diagonal.
      const Index position = fresh(size, false);
      guards.push_back(
          {position + (*axes_[terms[0].variable] * terms[0].coefficient + index.offset) * -1, 1});
      placements.push_back({size});
      return true;
    }
    if (terms.size() == 1) {
      const auto [axis, coefficient] = terms[0];
      const int64_t last = old_[axis] - 1;
      const Index position = fresh(old_[axis], false);
      axes_[axis] = coefficient > 0 ? position : position * -1 + last;
      placements.push_back({old_[axis], std::abs(coefficient),
                            index.offset + std::min<int64_t>(0, coefficient * last)});
      return true;
    }
    if (terms.size() > 2 || axes_[terms[0].variable] || axes_[terms[1].variable]) return false;
    Term unit = terms[0];
    Term other = terms[1];
    if (std::abs(other.coefficient) == 1 &&
        (std::abs(unit.coefficient) != 1 || old_[other.variable] > old_[unit.variable])) {
      std::swap(unit, other);
    }
    if (std::abs(unit.coefficient) != 1) return false;
    solve_window(unit, other, index.offset, size);
    return true;
  }

  /// The new index of each old axis. Those that no dimension uses are summed over.
  std::vector<Index> finish() {
    std::vector<Index> axes;
    for (size_t axis = 0; axis < old_.size(); ++axis) {
      axes.push_back(axes_[axis]       ? *axes_[axis]
                     : old_[axis] == 1 ? Index{}
                                       : fresh(old_[axis], true));
    }
    return axes;
  }

  Shape extents;
  AxisSet reduced;
  std::vector<Guard> guards;
  std::vector<Placement> placements;

 private:
  Index fresh(int64_t extent, bool is_reduced) {
    require(extents.size() < kMaxRank, "an op needs more than {} axes", kMaxRank);
    const auto axis = static_cast<int32_t>(extents.size());
    if (is_reduced) reduced.add(axis);
    extents.push_back(extent);
    return Index::of(axis);
  }

  /// Inverts r = unit + stride * other + offset.
  void solve_window(Term unit, Term other, int64_t offset, int64_t size) {
    const int64_t stride = other.coefficient;
    if (stride > 1 && unit.coefficient == 1) {
      // Writing r as stride * q + phase visits only the taps that land on r, and no zeros.
      const int64_t first = ceil_div(offset - stride + 1, stride);
      const int64_t taps = floor_div(old_[unit.variable] - 1 + offset, stride) - first + 1;
      if (taps < old_[other.variable]) {
        const Index q = fresh(ceil_div(size, stride), false);
        const Index phase = fresh(stride, false);
        const Index tap = fresh(taps, true) + first;
        axes_[unit.variable] = tap * stride + phase + -offset;
        axes_[other.variable] = q + tap * -1;
        placements.push_back({round_up(size, stride)});
        return;
      }
    }
    const Index position = fresh(size, false);
    const Index tap = fresh(old_[other.variable], true);
    axes_[other.variable] = tap;
    axes_[unit.variable] = (position + tap * -stride + -offset) * unit.coefficient;
    placements.push_back({size});
  }

  Shape old_;
  std::vector<std::optional<Index>> axes_;
};

/// Spreads the computed positions over the target's, with zeros between and around them.
TensorId place(Builder& builder, TensorId computed, const std::vector<Placement>& placements,
               const Shape& shape) {
  Shape spaced, gaps, merged, before, after;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const auto [extent, step, start] = placements[dim];
    spaced.push_back(extent);
    gaps.push_back(0);
    if (step > 1) {
      spaced.push_back(1);
      gaps.push_back(step - 1);
    }
    merged.push_back(extent * step);
    before.push_back(start);
    after.push_back(shape[dim] - start - extent * step);
  }
  computed = builder.pad(builder.reshape(computed, spaced), Shape(gaps.size(), 0), gaps);
  return builder.pad(builder.reshape(computed, merged), before, after);
}

void substitute_all(op::Compute& terms, Access& target, const std::vector<Index>& axes) {
  for (Access& read : terms.reads) read = substitute(read, axes);
  target = substitute(target, axes);
}

/// Sums one result for each value of the shortest axis of `index`.
TensorId sum_by_cases(Builder& builder, const op::Compute& terms,
                      const std::vector<TensorId>& inputs, const Access& target, const Shape& shape,
                      const Index& index) {
  const int32_t axis = std::ranges::min(index.terms, {}, [&](const Term& term) {
                         return terms.extents[term.variable];
                       }).variable;
  TensorId total;
  for (int64_t value = 0; value < terms.extents[axis]; ++value) {
    std::vector<Index> axes = Access::identity(terms.extents.size()).dims;
    axes[axis] = {.offset = value};
    op::Compute fixed = terms;
    Access fixed_target = target;
    fixed.extents[axis] = 1;
    substitute_all(fixed, fixed_target, axes);
    const TensorId part = sum_into(builder, fixed, inputs, fixed_target, shape);
    total = total.valid() ? builder.map(Fn::Add, {total, part}) : part;
  }
  return total;
}

/// Makes the term zero where `guard` fails. A product keeps its form if the guard goes on a read
/// that depends on the guard's axes already.
void impose(op::Compute& terms, const Guard& guard) {
  const bool on_second = std::holds_alternative<op::Product>(terms.body) &&
                         !(terms.reads[0].axes_of(guard.index) - terms.reads[0].axes()).empty();
  terms.reads[on_second ? 1 : 0].guards.push_back(guard);
}

}  // namespace

TensorId sum_into(Builder& builder, op::Compute terms, const std::vector<TensorId>& inputs,
                  Access target, const Shape& shape) {
  auto* expr = std::get_if<Expr>(&terms.body);
  if (std::ranges::count(terms.extents, 0) != 0 || element_count(shape) == 0) {
    const DType type = expr ? expr->nodes[expr->results[0].node].type : builder.type(inputs[0]);
    return builder.full(type, shape, 0);
  }
  std::vector<Index> axes = Access::identity(terms.extents.size()).dims;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (terms.extents[axis] == 1) axes[axis] = {};
  }
  substitute_all(terms, target, axes);

  Respace space(terms.extents);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!space.solve(target.dims[dim], shape[dim])) {
      return sum_by_cases(builder, terms, inputs, target, shape, target.dims[dim]);
    }
    std::erase(target.guards, Guard{target.dims[dim], shape[dim]});
  }
  axes = space.finish();
  substitute_all(terms, target, axes);
  for (size_t axis = 0; axis < axes.size(); ++axis)
    impose(terms, {axes[axis], terms.extents[axis]});
  for (const Guard& guard : space.guards) impose(terms, guard);
  for (const Guard& guard : target.guards) impose(terms, guard);
  terms.extents = space.extents;
  terms.reduced = space.reduced;
  if (expr) {
    const Val term(*expr, expr->results[0].node);
    const bool sums = !terms.reduced.empty();
    expr->results[0] = {sums ? call(Fn::ReduceSum, term).to(term.type()).node() : term.node(),
                        sums};
  }
  return place(builder, builder.compute(terms, inputs)[0], space.placements, shape);
}

}  // namespace quiltsim
