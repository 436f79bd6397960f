#pragma once

#include <algorithm>
#include <variant>

#include "target/access.h"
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

/// Element-wise work, reductions, pooling, norms and softmax: an expression on the vector unit.
struct MapKernel {
  Expr expr;
  AxisSet row_axes;  ///< The axes besides the lanes that one inner loop can run over.

  bool operator==(const MapKernel&) const = default;
};

enum class ContractMethod : std::uint8_t {
  Matrix,    ///< The matrix unit, with `depth_axis` across its inputs.
  Unfolded,  ///< The matrix unit, after copying all summed axes into one.
  Narrow,    ///< The narrow-group unit, with `depth_axis` as its window.
  /// As Matrix, but each pass streams the whole padded box as one row, halo and all. The sums at
  /// halo positions are dropped afterwards.
  Swept,
};

/// A sum of products of two reads: one streams through the unit, the other is held as weights.
struct ContractKernel {
  ContractMethod method = ContractMethod::Matrix;
  MatrixTypes types = MatrixTypes::FloatToFloat;
  int streamed = 0;
  int depth_axis = 0;
  AxisSet row_axes;  ///< The streamed positions that follow each other at one stride.

  bool operator==(const ContractKernel&) const = default;
};

/// Reads (table, indices). Each index selects along `axis`, which is reduced; an index outside
/// this tile's part of the table gives zero.
struct GatherKernel {
  int axis = 0;
  int64_t size = 0;  ///< Of the whole axis. Negative indices count from its end.

  bool operator==(const GatherKernel&) const = default;
};

/// Reads (updates, indices), and combines each update into the position of `axis` that it names.
struct ScatterKernel {
  int axis = 0;
  int64_t size = 0;
  Fn reduction = Fn::ReduceSum;

  bool operator==(const ScatterKernel&) const = default;
};

/// Copies each read to the points where its guards hold.
struct CopyKernel {
  bool operator==(const CopyKernel&) const = default;
};

/// A kernel stages an operand one slab of its sum at a time, to keep the scratch small.
inline int64_t slab_count(Bytes staged, int64_t summed_points, const Machine& machine) {
  constexpr Bytes kSlabBytes = 16 << 10;
  return std::min(ceil_div(staged, kSlabBytes),
                  ceil_div(summed_points, machine.tile.matrix.fp16.inputs));
}

/// What all vertices of a compute step have in common.
struct Kernel {
  std::variant<MapKernel, ContractKernel, GatherKernel, ScatterKernel, CopyKernel> body;
  AxisSet reduced;
  int lane_axis = 0;  ///< The axis along which vectors lie.
  /// For each read, whether the vertex first rearranges it into scratch memory.
  std::vector<bool> staged;

  bool operator==(const Kernel&) const = default;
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

}  // namespace quiltsim
