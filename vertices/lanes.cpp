#include "vertices/lanes.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// The lowest digit of a merged dimension moves as its base does.
const Index& innermost(const Access& access, const Index& index) {
  for (const auto& [variable, coefficient] : index.terms) {
    if (variable < kMaxRank || coefficient != 1) continue;
    const Digit& digit = access.digits[variable - kMaxRank];
    if (digit.divisor == 1) return innermost(access, digit.base);
  }
  return index;
}

bool keeps_vectors_whole(const Access& access, const Index& index, int axis, int64_t vector) {
  return index.offset % vector == 0 && std::ranges::all_of(index.terms, [&](const Term& term) {
           if (term.variable == axis || term.coefficient % vector == 0) return true;
           if (term.variable < kMaxRank) return false;
           const Digit& digit = access.digits[term.variable - kMaxRank];
           return digit.divisor == 1 && digit.modulus % vector == 0 &&
                  keeps_vectors_whole(access, digit.base, axis, vector);
         });
}

}  // namespace

int64_t vector_lanes(DType type, const Machine& machine) {
  return elements_in(round_up(machine.tile.vector_bytes, kWordBytes), type);
}

int64_t full_group(DType type, const Machine& machine) {
  Bytes pass = 0;
  for (const MatrixMode& mode : machine.tile.matrix.modes) {
    pass = std::max(pass, bytes_of(mode.types.operands, mode.inputs));
  }
  int64_t group = vector_lanes(type, machine);
  while (bytes_of(type, group) < pass) group *= 2;
  return group;
}

int64_t group_for(DType type, int64_t chunk, int64_t extent, const Machine& machine) {
  int64_t group = full_group(type, machine);
  if (chunk >= extent) return std::min(group, round_up(extent, vector_lanes(type, machine)));
  while (chunk % group != 0 && group % 2 == 0) group /= 2;
  return chunk % group == 0 && group % elements_in(kWordBytes, type) == 0 ? group : 0;
}

int axis_along(const Access& access, int dim, const Shape& extents) {
  int best = -1;
  for (const auto& [variable, coefficient] : innermost(access, access.dims[dim]).terms) {
    if (variable < kMaxRank && coefficient == 1 &&
        (best < 0 || extents[variable] > extents[best])) {
      best = variable;
    }
  }
  return best;
}

int dim_along(const Access& access, int axis, const Shape& extents) {
  for (int dim = 0; dim < std::ssize(access.dims); ++dim) {
    if (axis_along(access, dim, extents) == axis) return dim;
  }
  return -1;
}

bool is_native(const Access& access, Lanes lanes, int axis, int64_t vector, const Shape& extents) {
  if (axis_along(access, lanes.dim, extents) != axis || lanes.group % vector != 0) return false;
  for (int dim = 0; dim < std::ssize(access.dims); ++dim) {
    if (dim != lanes.dim && access.dims[dim].coefficient(axis) != 0) return false;
  }
  return keeps_vectors_whole(access, access.dims[lanes.dim], axis, vector);
}

bool steps_along_lanes(const Access& access, int axis) {
  return access.dims[0].coefficient(axis) == 0 &&
         innermost(access, access.dims[1]).coefficient(axis) == 1;
}

int64_t block_along(const Access& access, int axis) {
  const auto uses = [&](const Index& index) { return index.coefficient(axis) != 0; };
  if (std::ranges::any_of(access.dims, uses)) return 1;
  int64_t block = kMaxElements;
  for (const auto& [base, divisor, modulus] : access.digits) {
    if (access.axes_of(base).has(axis))
      block = std::min(block, base.terms == Index::of(axis).terms ? divisor : 1);
  }
  return block;
}

int longest(AxisSet axes, const Shape& extents) {
  int best = -1;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (axes.has(axis) && (best < 0 || extents[axis] >= extents[best])) best = axis;
  }
  return best;
}

bool is_one_loop(const Access& access, int lane_dim, AxisSet axes, int lane_axis) {
  if ((access.axes() & axes).empty()) return true;
  for (const Guard& guard : access.guards) {
    if (!(access.axes_of(guard.index) & axes).empty()) return false;
  }
  if (axes.has(lane_axis) && access.axes() != axes) return false;
  AxisSet found = axes & AxisSet::of(lane_axis);
  int previous = -1;
  bool ended = false;
  for (int dim = 0; dim < std::ssize(access.dims); ++dim) {
    const Index& index = access.dims[dim];
    if (dim == lane_dim || index.terms.empty()) continue;
    if ((access.axes_of(index) & axes).empty()) {
      ended = previous >= 0;
      continue;
    }
    const auto [axis, coefficient] = index.terms[0];
    if (ended || index.terms.size() > 1 || axis >= kMaxRank || axis < previous || coefficient < 0) {
      return false;
    }
    previous = axis;
    found.add(axis);
  }
  return found == axes;
}

}  // namespace quiltsim
