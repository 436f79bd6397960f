#include "compiler/plan/grid.h"

#include <algorithm>
#include <numeric>

namespace quiltsim {

Grid::Grid(const Shape& whole) : axes(static_cast<int>(whole.size())) {
  std::ranges::copy(whole, extents.begin());
  chunks = extents;
  cells.fill(1);
}

AxisSet Grid::cut_axes() const {
  AxisSet cut;
  for (int axis = 0; axis < axes; ++axis) {
    if (cells[axis] > 1) cut.add(axis);
  }
  return cut;
}

void Grid::number_tiles(int innermost) {
  int64_t stride = 1;
  const auto take = [&](int axis) {
    tile_strides[axis] = cells[axis] > 1 ? stride : 0;
    stride *= cells[axis];
  };
  if (innermost >= 0) take(innermost);
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (axis != innermost) take(axis);
  }
}

Interval cell_range(const Grid& grid, const Slab& slab, int axis, int64_t cell) {
  const int64_t low = cell * grid.chunks[axis];
  const int64_t end = std::min(low + grid.chunks[axis], grid.extents[axis]);
  if (axis != slab.axis) return {low, end - 1};
  return {low + slab.begin, std::min(end, low + slab.begin + slab.size) - 1};
}

const Demand::Box& Demand::at(const Grid& grid, const PerAxis& cell) const {
  int64_t index = 0;
  for (auto bits = axes.bits; bits != 0; bits &= bits - 1) {
    const int axis = __builtin_ctz(bits);
    index = index * grid.cells[axis] + cell[axis];
  }
  return boxes[index];
}

bool next_cell(PerAxis& cell, const Grid& grid, AxisSet axes) {
  for (int axis = grid.axes - 1; axis >= 0; --axis) {
    if (!axes.has(axis)) continue;
    if (++cell[axis] < grid.cells[axis]) return true;
    cell[axis] = 0;
  }
  return false;
}

namespace {

Demand demand_of(const Access& access, const Index& index, int64_t size, int64_t group,
                 const Grid& grid, const Slab& slab, bool padded) {
  Demand demand{.axes = access.axes_of(index) & grid.cut_axes(), .step = 0};
  for (const auto& [variable, coefficient] : index.terms) {
    if (variable >= kMaxRank || grid.chunks[variable] > 1) {
      demand.step = std::gcd(demand.step, coefficient);
    }
  }
  if (group > 0 || demand.step == 0) demand.step = 1;
  if (group > 0) size = ceil_div(size, group);

  PerAxis cell{};
  std::vector<Interval> box(grid.axes);
  do {
    bool idle = false;
    for (int axis = 0; axis < grid.axes; ++axis) {
      box[axis] = cell_range(grid, slab, axis, cell[axis]);
      idle = idle || box[axis].size() <= 0;
    }
    Interval range =
        access.digits.empty() ? range_of(index, box) : range_of(index, access.ranges(box));
    // Whatever else lies in a padded buffer must stay, so only what is read may arrive.
    Interval read = padded ? guarded_range(access, index, range) : range;
    idle = idle || read.size() <= 0;
    for (Interval* each : {&range, &read}) {
      if (group > 0) *each = {floor_div(each->low, group), floor_div(each->high, group)};
    }
    const int64_t first =
        range.low + round_up(std::max<int64_t>(read.low, 0) - range.low, demand.step);
    const int64_t last = std::min(read.high, size - 1);
    const int64_t count = idle || last < first ? 0 : (last - first) / demand.step + 1;
    // Cells at the edges keep room for their padding, so that all cells address alike.
    const int64_t start = demand.axes.empty() && !padded ? first : range.low;
    if (padded) demand.capacity = std::max(demand.capacity, (range.size() - 1) / demand.step + 1);
    demand.boxes.push_back({start, first, count});
    if (count > 0)
      demand.capacity = std::max(demand.capacity, (first - start) / demand.step + count);
  } while (next_cell(cell, grid, demand.axes));
  return demand;
}

}  // namespace

std::vector<Demand> demands_of(const Access& access, const Shape& shape, Lanes lanes,
                               const Grid& grid, const Slab& slab, bool padded) {
  std::vector<Demand> demands;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    demands.push_back(demand_of(access, access.dims[dim], shape[dim],
                                dim == lanes.dim ? lanes.group : 0, grid, slab, padded));
  }
  return demands;
}

Layout buffer_layout(const std::vector<Demand>& demands, DType type, Lanes lanes) {
  Layout layout{
      .type = type, .tile_strides = Shape(demands.size()), .lane = lanes.dim, .group = lanes.group};
  for (const Demand& demand : demands) layout.chunks.push_back(demand.capacity);
  layout.chunks[lanes.dim] *= lanes.group;
  layout.shape = layout.chunks;
  return layout;
}

bool lies_in_place(const Access& access, const Layout& layout, const Grid& grid) {
  AxisSet matched;
  for (int dim = 0; dim < std::ssize(layout.shape); ++dim) {
    if (layout.chunks[dim] >= layout.shape[dim]) continue;
    const Index& index = access.dims[dim];
    if (index.terms.size() != 1 || index.offset != 0) return false;
    const auto [axis, coefficient] = index.terms[0];
    if (axis >= kMaxRank || coefficient < 1 ||
        grid.chunks[axis] * coefficient != layout.chunks[dim] ||
        grid.tile_strides[axis] != layout.tile_strides[dim] ||
        grid.cells[axis] != layout.cells(dim)) {
      return false;
    }
    matched.add(axis);
  }
  return matched == grid.cut_axes();
}

}  // namespace quiltsim
