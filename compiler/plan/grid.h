#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "target/layout.h"
#include "vertices/lanes.h"
#include "vertices/work.h"

namespace quiltsim {

/// An iteration space cut into equal chunks. Cell c is on tile sum(c[a] * tile_strides[a]).
struct Grid {
  int axes = 0;
  PerAxis extents{};
  PerAxis chunks{};
  PerAxis cells{};
  PerAxis tile_strides{};

  /// One cell.
  explicit Grid(const Shape& whole = {});
  void cut(int axis, int64_t chunk) {
    chunks[axis] = std::min(chunk, extents[axis]);
    cells[axis] = (extents[axis] + chunk - 1) / chunk;
  }
  AxisSet cut_axes() const;
  int64_t cell_count(AxisSet among) const { return product(cells, among); }
  int64_t chunk_points(AxisSet among) const { return product(chunks, among); }
  AxisSet all() const { return AxisSet::first(axes); }
  int64_t tile_of(const PerAxis& cell) const {
    return std::inner_product(cell.begin(), cell.begin() + axes, tile_strides.begin(), int64_t{0});
  }
  /// Numbers the cells in row-major order, but with `innermost` changing fastest.
  void number_tiles(int innermost);

  int64_t product(const PerAxis& values, AxisSet among) const {
    int64_t result = 1;
    for (auto bits = (among & all()).bits; bits != 0; bits &= bits - 1) {
      result *= values[__builtin_ctz(bits)];
    }
    return result;
  }
};

/// One slab of a serial split: each cell takes only `size` points of `axis`, from `begin` on.
struct Slab {
  int axis = -1;
  int64_t begin = 0;
  int64_t size = 0;
};

/// The points of one cell along an axis. Empty if a slab begins beyond a short last cell.
Interval cell_range(const Grid& grid, const Slab& slab, int axis, int64_t cell);

/// The positions of one dimension of a tensor that cells read. The lane dimension counts groups.
struct Demand {
  struct Box {
    int64_t start = 0;  ///< The position that the buffer begins with; it may lie in the padding.
    int64_t first = 0;  ///< The first that exists, and how many do.
    int64_t count = 0;
  };
  AxisSet axes;            ///< The cut axes that the box depends on.
  std::vector<Box> boxes;  ///< For each cell of those axes, in row-major order.
  int64_t step = 1;
  int64_t capacity = 1;  ///< The buffer's extent.

  const Box& at(const Grid& grid, const PerAxis& cell) const;
};

/// Steps `cell` through the cells of `axes` in row-major order. False once it wraps around.
bool next_cell(PerAxis& cell, const Grid& grid, AxisSet axes);

/// For each dimension of a tensor, the smallest evenly spaced box that covers each cell's reads.
/// With `padded`, the buffer has room for the positions that do not exist too.
std::vector<Demand> demands_of(const Access& access, const Shape& shape, Lanes lanes,
                               const Grid& grid, const Slab& slab, bool padded);

/// The layout of the buffer that holds these boxes, as one cell.
Layout buffer_layout(const std::vector<Demand>& demands, DType type, Lanes lanes);

/// Whether every cell finds what it reads on its own tile.
bool lies_in_place(const Access& access, const Layout& layout, const Grid& grid);

}  // namespace quiltsim
