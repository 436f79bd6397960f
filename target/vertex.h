#pragma once

#include <optional>

#include "target/access.h"
#include "target/coding.h"
#include "target/expression.h"
#include "target/machine.h"

namespace quiltsim {

/// Where a vertex finds one operand, relative to the operand's address. `access.dims` has two
/// entries, (position, lane), and the element is at
/// position + (lane / group) * group_stride + lane % group.
struct Operand {
  DType type = DType::F32;
  Access access;
  int64_t group = 1;
  int64_t group_stride = 0;

  bool operator==(const Operand&) const = default;
};

/// What all vertices of a compute step have in common. Each family uses the fields that it needs.
struct Kernel {
  std::string family;  ///< One of those in vertices/family.cpp.
  AxisSet reduced;
  int lane_axis = 0;  ///< The axis along which vectors lie.
  /// For each read, whether the vertex first rearranges it into scratch memory.
  std::vector<bool> staged;
  AxisSet row_axes;  ///< The axes that one inner loop runs over, at one stride in each operand.

  Expr expr;
  std::optional<ProductTypes> types;  ///< If products go through the matrix or the narrow unit.
  std::optional<int> streamed;        ///< The read that goes through; the other is held as weights.
  /// The summed axis across the unit's inputs, or the axis along which a lookup's indices select.
  int depth_axis = 0;
  int64_t table_size = 0;        ///< A lookup's whole axis. Negative indices count from its end.
  Fn reduction = Fn::ReduceSum;  ///< How a scatter combines its updates.
  Codings codings;               ///< Of a contraction's operands.
};

/// One call of a kernel, on one tile's box of the iteration space.
struct Vertex {
  Shape extents;
  std::vector<Operand> reads;
  std::vector<Operand> writes;
  int64_t origin = 0;       ///< Where the box starts along a gather's or scatter's axis.
  bool accumulate = false;  ///< A contraction adds to its output: a later part of a serial split.

  bool operator==(const Vertex&) const = default;
};

/// Throws InputError unless every axis and variable exists, and no index can overflow.
void check_indices(const Kernel& kernel, const Vertex& vertex);

/// The most of `kernel.row_axes`, from the innermost, that one loop can really run over. A vertex
/// that is smaller than the others may run through the unused part of its cell.
AxisSet possible_row_axes(const Kernel& kernel, std::span<const Vertex> vertices);

}  // namespace quiltsim
