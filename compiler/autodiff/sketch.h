#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// Formulas over one iteration space, from which ops are cut. Each op reads only the tensors that
/// its own results use, and that decides what the forward pass keeps alive.
class Sketch {
 public:
  Sketch(Builder& builder, Shape extents, AxisSet reduced = {})
      : builder_(builder), extents_(std::move(extents)), reduced_(reduced) {}
  Sketch(const Sketch&) = delete;  // Values point into it.

  Val read(TensorId tensor, Access access);
  /// Reads with numpy broadcasting.
  Val read(TensorId tensor);
  Val add(const ExprNode& node) { return {expr_, node}; }

  /// One op that gives each value at every point. They have no reductions.
  std::vector<TensorId> points(const std::vector<Val>& values);
  /// One op that gives each value once for each row.
  std::vector<TensorId> rows(const std::vector<Val>& values) { return rows(values, reduced_); }
  std::vector<TensorId> rows(const std::vector<Val>& values, AxisSet reduced);
  /// Computes a row's value in an op of its own, and reads it back.
  Val settle(Val row_value) { return read(rows({row_value})[0]); }

  /// The transpose of reading a tensor of `shape` through `target`: sums `term` over the points
  /// that read each element. The term has no reduction.
  TensorId sum_points(Val term, const Access& target, const Shape& shape);
  /// The same for a term that counts once for each row.
  TensorId sum_rows(Val term, const Access& target, const Shape& shape);

 private:
  struct Cut {
    op::Compute compute;
    std::vector<TensorId> inputs;
  };
  Cut cut(const std::vector<Val>& values, const Shape& extents) const;
  TensorId sum(Cut terms, const Access& target, const Shape& shape);

  Builder& builder_;
  Shape extents_;
  AxisSet reduced_;
  Expr expr_;
  std::vector<TensorId> inputs_;
  std::vector<Access> reads_;
};

/// Sums `x`, as the points of an iteration space, into the tensor of `shape` that `target` reads.
TensorId sum_through(Builder& builder, TensorId x, const Access& target, const Shape& shape);

/// Undoes broadcasting from `shape` by summing.
TensorId sum_to(Builder& builder, TensorId x, const Shape& shape);

}  // namespace quiltsim
