#pragma once

#include <variant>

#include "target/access.h"
#include "target/coding.h"
#include "target/expression.h"

// The one op that computes. The graph holds it, and kernels are offered it.

namespace quiltsim::op {

/// The bodies of a Compute, beside Expr. Each has one output.
/// Sums the products of its first two reads, in the type of its output.
struct Product {
  Codings codings;
  /// What both become to be multiplied. Without it, the type of the first.
  std::optional<DType> operands;
};
/// Reads (table, indices). `axis` is the only reduced axis; the index picks one point of it. A
/// narrow table is converted to the output's type.
struct Gather {
  int axis = 0;
};
/// Reads (updates, indices), neither of which uses `axis`. Reduces the updates whose index equals
/// the position along `axis`.
struct Scatter {
  int axis = 0;
  Fn reduction = Fn::ReduceSum;
};
/// Each point takes the one read whose guards hold. Concat becomes this.
struct Assemble {};

/// An iteration space with an access map for each input. Outputs have the rank of the space, with
/// extent 1 on the reduced axes (except an Expr's results that are not per row).
struct Compute {
  Shape extents;
  AxisSet reduced;
  std::vector<Access> reads;
  std::variant<Expr, Product, Gather, Scatter, Assemble> body;
};

}  // namespace quiltsim::op
