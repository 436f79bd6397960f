#include "compiler/plan/folding.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <numeric>

#include "compiler/graph/editing.h"
#include "compiler/plan/problem.h"
#include "vertices/lanes.h"

namespace quiltsim {
namespace {

constexpr std::string_view kFolds = ", folds ";

/// Whether each read has the axis, if at all, as a dimension of its own.
bool is_independent(const op::Compute& compute, int axis) {
  return !compute.reduced.has(axis) && std::ranges::all_of(compute.reads, [&](const Access& read) {
    return read.digits.empty() && std::ranges::all_of(read.dims, [&](const Index& index) {
             return index.coefficient(axis) == 0 || index == Index::of(axis);
           });
  });
}

void read_through(op::Compute& compute, const Access& change) {
  for (Access& read : compute.reads) {
    read = compose(change, read);
    simplify(read, compute.extents);
  }
}

}  // namespace

Problem folded(Problem problem, const Folding& folding) {
  op::Compute& compute = problem.compute;
  const auto is_free = [&](int axis) {
    return axis >= 0 && axis < problem.rank && !compute.reduced.has(axis);
  };
  for (const auto [axis, size] : folding.factors) {
    require(problem.expr() && std::ranges::all_of(problem.expr()->results, &ExprResult::per_row) &&
                is_free(axis) && is_free(folding.into) && axis != folding.into && size > 1 &&
                compute.extents[axis] % size == 0,
            "it cannot fold {} of i{} into i{}", size, axis, folding.into);
    const int64_t lanes = compute.extents[folding.into];
    Access old = Access::identity(problem.axes());
    old.digits = {{Index::of(folding.into), lanes, size}, {Index::of(folding.into), 1, lanes}};
    old.dims[axis] = Index::of(axis) * size + Index::of(kMaxRank);
    old.dims[folding.into] = Index::of(kMaxRank + 1);
    compute.extents[axis] /= size;
    compute.extents[folding.into] *= size;
    read_through(compute, old);
  }
  problem.may_share = problem.may_share && folding.empty();
  return problem;
}

Problem unfolding(const Problem& whole, const Folding& folding) {
  Shape shape = row_shape(whole.compute.extents, whole.compute.reduced);
  Problem copy = copy_problem(shape, whole.outputs, whole.outputs);
  Access place = Access::identity(shape.size());
  for (const auto [axis, size] : folding.factors) {
    Access next = Access::identity(shape.size());
    next.digits = {{Index::of(axis), size, shape[axis] / size}, {Index::of(axis), 1, size}};
    next.dims[axis] = Index::of(kMaxRank);
    next.dims[folding.into] =
        Index::of(kMaxRank + 1) * shape[folding.into] + Index::of(folding.into);
    place = compose(place, next);
    shape[axis] /= size;
    shape[folding.into] *= size;
  }
  simplify(place, copy.compute.extents);
  std::ranges::fill(copy.compute.reads, place);
  for (TensorType& input : copy.inputs) input.shape = shape;
  return copy;
}

std::vector<Folding> foldings_of(const Problem& problem, int lane_axis, const Machine& machine) {
  const op::Compute& compute = problem.compute;
  const int64_t vector = vector_lanes(problem.outputs[0], machine);
  if (!problem.expr() || compute.reduced.empty() || compute.reduced.has(lane_axis) ||
      compute.extents[lane_axis] >= vector ||
      !std::ranges::all_of(problem.expr()->results, &ExprResult::per_row)) {
    return {};
  }
  const int64_t missing = vector / std::gcd(vector, compute.extents[lane_axis]);
  std::vector<Folding> foldings;
  for (int axis = 0; axis < problem.rank; ++axis) {
    const int64_t size = std::gcd(missing, compute.extents[axis]);
    if (axis != lane_axis && size > 1 && is_independent(compute, axis)) {
      foldings.push_back({lane_axis, {{axis, size}}});
    }
  }
  return foldings;
}

std::string to_string(const Folding& folding) {
  std::string text;
  for (const auto [axis, size] : folding.factors) {
    text += fmt::format("{}{} of i{} into i{}", kFolds, size, axis, folding.into);
  }
  return text;
}

Folding take_folding(std::string& form) {
  Folding folding;
  for (size_t at = form.rfind(kFolds); at != form.npos; at = form.rfind(kFolds)) {
    Folding::Factor factor;
    require(std::sscanf(&form[at + kFolds.size()], "%4" SCNd64 " of i%2d into i%2d", &factor.size,
                        &factor.axis, &folding.into) == 3,
            "'{}' is not of the form '{}4 of i0 into i1'", form.substr(at), kFolds);
    folding.factors.insert(folding.factors.begin(), factor);
    form.resize(at);
  }
  return folding;
}

}  // namespace quiltsim
