#pragma once

#include "target/access.h"
#include "target/machine.h"

namespace quiltsim {

/// The innermost grouping of a tensor. `dim` is -1 for a tensor that has no layout yet.
struct Lanes {
  int dim = -1;
  int64_t group = 1;

  bool operator==(const Lanes&) const = default;
};

int64_t vector_lanes(DType type, const Machine& machine);

/// The group that every unit can use as it lies: the inputs of one pass of the matrix unit.
int64_t full_group(DType type, const Machine& machine);

/// The widest group for cells of `chunk` elements of a dimension. Zero if no word divides them.
int64_t group_for(DType type, int64_t chunk, int64_t extent, const Machine& machine);

/// The axis whose steps move `access` to the next element of dimension `dim`, or -1.
int axis_along(const Access& access, int dim, const Shape& extents);

/// The dimension that `axis` walks element by element, or -1.
int dim_along(const Access& access, int axis, const Shape& extents);

/// Whether runs of `vector` points along `axis` are aligned vectors of a tensor with these lanes.
bool is_native(const Access& access, Lanes lanes, int axis, int64_t vector, const Shape& extents);

/// The same question for a vertex's operand, whose access gives a position and a lane.
bool steps_along_lanes(const Access& access, int axis);

/// How many points in a row along `axis` read one element, as a block does its scale. It is 1 if
/// the address moves at each step, and kMaxElements if it never does.
int64_t block_along(const Access& access, int axis);

/// Whether one element serves a whole vector along `axis`, or enough of one to need no staging.
inline bool is_broadcast(const Access& access, int axis) {
  constexpr int64_t kLeastBlock = 16;
  return block_along(access, axis) >= kLeastBlock;
}

/// The last of the longest of `axes`, or -1.
int longest(AxisSet axes, const Shape& extents);

/// Whether one loop with one stride can cover all of `axes`, in a buffer that fits the box.
bool is_one_loop(const Access& access, int lane_dim, AxisSet axes, int lane_axis);

}  // namespace quiltsim
