#include "compiler/plan/link_cost.h"

#include <cmath>

namespace quiltsim {
namespace {

/// The entry with the largest stride below a bound, or -1.
int outermost(std::span<const int64_t> strides, int64_t below) {
  int found = -1;
  for (int k = 0; k < std::ssize(strides); ++k) {
    if (strides[k] > 0 && strides[k] < below && (found < 0 || strides[k] > strides[found]))
      found = k;
  }
  return found;
}

/// The share of a line's traffic that crosses its middle in one direction. Half of it starts on the
/// near side, and crosses unless all of its `copies` stay there.
double crossing_share(double copies) {
  constexpr double kNearSide = 0.5;
  return kNearSide * (1 - kNearSide / std::max(copies, 1.0));
}

/// The most tiles of one box that form a rectangle, as its width and height.
std::pair<double, double> rectangle_of(const Grid& grid, AxisSet copies, int64_t width) {
  const auto run_from = [&](int64_t stride) {
    int64_t run = 1;
    for (bool grew = true; grew;) {
      grew = false;
      for (int axis = 0; axis < grid.axes; ++axis) {
        if (!copies.has(axis) || grid.tile_strides[axis] != stride * run) continue;
        run *= grid.cells[axis];
        grew = true;
      }
    }
    return run;
  };
  const int64_t run = run_from(1);
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  // A run that does not fill whole rows or parts of one breaks at the floor's edge.
  if (run % width != 0 && width % run != 0)
    return {real(run) / std::min(3.0, 1 + real(run - 1) / real(width)), 1};
  if (run >= width) return {real(width), real(run / width)};
  for (int axis = 0; axis < grid.axes; ++axis) {
    const int64_t stride = grid.tile_strides[axis];
    if (copies.has(axis) && stride >= run && stride <= width && width % stride == 0 &&
        stride * grid.cells[axis] > width)
      return {real(run), real(stride * run_from(stride)) / real(width)};
  }
  return {real(run), 1};
}

}  // namespace

Spread spread_of(const Grid& grid, AxisSet distinct, const Machine& machine) {
  const int64_t width = tiles_per_row(machine);
  const AxisSet cut = grid.cut_axes();
  Spread spread{.tiles = static_cast<double>(grid.cell_count(cut)),
                .boxes = static_cast<double>(grid.cell_count(distinct))};
  const double columns = std::min(static_cast<double>(width), spread.tiles);
  const double rows = spread.tiles / columns;
  if (machine.exchange.multicasts_rectangles) {
    const auto [across, down] = rectangle_of(grid, cut - distinct, width);
    spread.sets = spread.tiles / (across * down);
    spread.sets_in_row = columns / std::min(across, columns);
    spread.sets_in_column = rows / down;
    return spread;
  }
  // A column has every `width`th tile, so it meets only some cells of each axis.
  for (int axis = 0; axis < grid.axes; ++axis) {
    if (!(distinct & cut).has(axis)) continue;
    const int64_t stride = grid.tile_strides[axis], period = stride * grid.cells[axis];
    spread.sets_in_column *=
        static_cast<double>(std::min(grid.cells[axis], period / std::gcd(width, period)));
    spread.sets_in_row *= static_cast<double>(std::min(grid.cells[axis], ceil_div(width, stride)));
  }
  spread.sets = spread.boxes;
  spread.sets_in_column = std::min(spread.sets_in_column, rows);
  spread.sets_in_row = std::min(spread.sets_in_row, columns);
  return spread;
}

double reach_between(const Access& access, const Layout* source, const Grid& grid) {
  const std::span axes = std::span(grid.tile_strides).first(grid.axes);
  int axis = outermost(axes, INT64_MAX);
  if (!source) {
    return axis >= 0 && access.address_axes().has(axis) ? 1 / static_cast<double>(grid.cells[axis])
                                                        : 1;
  }
  double reach = 1;
  int dim = outermost(source->tile_strides, INT64_MAX);
  while (axis >= 0 && dim >= 0 && access.axes_of(access.dims[dim]).has(axis)) {
    reach /= static_cast<double>(std::min(grid.cells[axis], source->cells(dim)));
    if (grid.cells[axis] != source->cells(dim)) break;
    axis = outermost(axes, grid.tile_strides[axis]);
    dim = outermost(source->tile_strides, source->tile_strides[dim]);
  }
  const auto tiles = static_cast<double>(grid.cell_count(grid.all()));
  return std::min(1.0, reach + std::abs(static_cast<double>(source->cell_count()) - tiles) / tiles);
}

double busiest_link(const Spread& spread, double senders, const Machine& machine) {
  const auto width = static_cast<double>(tiles_per_row(machine));
  const double involved = std::max(1.0, spread.reach * spread.tiles);
  const double columns = std::min(width, involved), rows = involved / columns;
  const double sets = std::max(1.0, spread.reach * spread.sets);
  const double in_column = std::min({sets, rows, spread.sets_in_column});
  const double in_row = std::min({sets, columns, spread.sets_in_row});
  const double sending_rows = std::max(1.0, spread.reach * senders / width);
  // Data runs along its sender's row, and then along each of its receivers' columns.
  const double rows_first =
      std::max(sets / sending_rows * crossing_share(columns * in_column / sets),
               rows > 1 ? in_column * crossing_share(rows / in_column) : 0);
  const Topology& topology = *machine.exchange.topology;
  if (topology.networks == 1) return rows_first / topology.links_across;
  const double columns_first =
      std::max(rows > 1 ? sets / columns * crossing_share(rows * in_row / sets) : 0,
               in_row * crossing_share(columns / in_row));
  // Each network takes the more of the traffic, the better it suits it.
  return 2 * rows_first * columns_first / (rows_first + columns_first) / topology.links_across;
}

}  // namespace quiltsim
