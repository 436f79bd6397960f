#include "target/vertex.h"

#include <algorithm>
#include <bit>

#include "target/checked.h"
#include "target/error.h"

namespace quiltsim {
namespace {

// Far above what a tile's SRAM can serve, and low enough that no index arithmetic overflows.
constexpr int64_t kMostPoints = int64_t{1} << 40;
constexpr int64_t kLargestNumber = int64_t{1} << 41;
constexpr size_t kMostDigits = 32;

void check_index(const Index& index, const Vertex& vertex, const Access& access, size_t digits) {
  double reach = std::abs(static_cast<double>(index.offset));
  for (const auto& [variable, coefficient] : index.terms) {
    const bool is_axis = variable >= 0 && variable < std::ssize(vertex.extents);
    require(is_axis || (variable >= kMaxRank && variable < kMaxRank + digits),
            "a vertex uses a variable that does not exist");
    const int64_t values =
        is_axis ? vertex.extents[variable] : access.digits[variable - kMaxRank].modulus;
    reach += std::abs(static_cast<double>(coefficient)) * static_cast<double>(values);
  }
  require(reach < kLargestNumber, "a vertex's index is too large");
}

void check_operand(const Operand& operand, const Vertex& vertex) {
  const Access& access = operand.access;
  require(access.dims.size() == 2 && access.digits.size() <= kMostDigits && operand.group > 0 &&
              operand.group_stride >= 0 && operand.group_stride < (1 << 30),
          "a vertex's operand is malformed");
  for (size_t k = 0; k < access.digits.size(); ++k) {
    const Digit& digit = access.digits[k];
    require(digit.divisor > 0 && digit.modulus > 0, "a vertex divides by a number below 1");
    check_index(digit.base, vertex, access, k);
  }
  for (const Index& index : access.dims) check_index(index, vertex, access, access.digits.size());
  for (const Guard& guard : access.guards) {
    check_index(guard.index, vertex, access, access.digits.size());
  }
  const Interval lanes = range_of(access.dims[1], access.ranges(box_of(vertex.extents)));
  require(std::max(-lanes.low, lanes.high) < (int64_t{1} << 32), "a vertex reaches outside SRAM");
}

/// Whether an operand's elements along `rows` follow each other at one stride, in cells of `box`.
bool has_one_stride(const Operand& operand, AxisSet rows, int lane_axis, const Shape& extents,
                    const Shape& box) {
  const Access& access = operand.access;
  if ((access.axes() & rows).empty()) return true;
  const auto moves = [&](const Index& index) { return !(access.axes_of(index) & rows).empty(); };
  const AxisSet across = rows - AxisSet::of(lane_axis);
  if (std::ranges::any_of(access.guards, moves, &Guard::index) ||
      !(access.axes_of(access.dims[1]) & across).empty()) {
    return false;
  }
  // The next stride must clear this vertex's points, and stay within the cell.
  std::optional<Interval> next;
  if (rows.has(lane_axis) && extents[lane_axis] > 1) next = {operand.group, operand.group};
  for (int axis = static_cast<int>(extents.size()) - 1; axis >= 0; --axis) {
    if (!across.has(axis)) continue;
    if (extents[axis] == 1) {
      if (next) next->high = checked_product(next->high, box[axis]);
      continue;
    }
    const int64_t stride = access.dims[0].coefficient(axis);
    if (stride <= 0 || (next && (stride < next->low || stride > next->high))) return false;
    next = {stride * extents[axis], checked_product(stride, box[axis])};
  }
  return true;
}

bool is_one_loop(const Kernel& kernel, AxisSet rows, const Vertex& vertex, const Shape& box) {
  require(vertex.extents.size() == box.size(), "a kernel's vertices differ in rank");
  for (int axis = 0; axis < std::ssize(box); ++axis) {
    if (box[axis] == 1) rows = rows - AxisSet::of(axis);
  }
  if (std::popcount(rows.bits) <= 1) return true;
  const auto follows = [&](const Operand& operand) {
    return has_one_stride(operand, rows, kernel.lane_axis, vertex.extents, box);
  };
  for (int k = 0; k < std::ssize(vertex.reads); ++k) {
    if (!kernel.staged[k] && kernel.streamed.value_or(k) == k && !follows(vertex.reads[k])) {
      return false;
    }
  }
  return std::ranges::all_of(vertex.writes, follows);
}

}  // namespace

void check_indices(const Kernel& kernel, const Vertex& vertex) {
  const int64_t points = element_count(vertex.extents);
  const auto is_axis = [&](int axis) { return axis >= 0 && axis < std::ssize(vertex.extents); };
  require(points > 0 && points <= kMostPoints && is_axis(kernel.lane_axis) &&
              is_axis(kernel.depth_axis) &&
              (kernel.reduced - AxisSet::first(vertex.extents.size())).empty() &&
              kernel.staged.size() == vertex.reads.size() && !vertex.writes.empty() &&
              vertex.origin >= 0 && vertex.origin < kLargestNumber,
          "a vertex does not match its kernel");
  for (const Operand& read : vertex.reads) check_operand(read, vertex);
  for (const Operand& write : vertex.writes) {
    check_operand(write, vertex);
    require(write.access.guards.empty(), "a vertex guards a write");
  }
}

AxisSet possible_row_axes(const Kernel& kernel, std::span<const Vertex> vertices) {
  Shape box;
  for (const Vertex& vertex : vertices) {
    box.resize(std::max(box.size(), vertex.extents.size()));
    std::ranges::transform(vertex.extents, box, box.begin(), std::ranges::max);
  }
  AxisSet rows = kernel.row_axes & AxisSet::first(box.size());
  const auto suits = [&](const Vertex& vertex) { return is_one_loop(kernel, rows, vertex, box); };
  while (!std::ranges::all_of(vertices, suits)) {
    // Groups of lanes are outermost in memory.
    const int outermost =
        rows.has(kernel.lane_axis) ? kernel.lane_axis : std::countr_zero(rows.bits);
    rows = rows - AxisSet::of(outermost);
  }
  return rows;
}

}  // namespace quiltsim
