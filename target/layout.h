#pragma once

#include "target/types.h"

namespace quiltsim {

/// How a tensor lies across tiles: a grid of equal cells, of which the last along each dimension
/// may be partly used. Cell (c0, c1, ...) is on tile first_tile + sum(c[d] * tile_strides[d]).
///
/// Within a cell, dimension `lane` is cut into groups of `group` elements. Memory order is: the
/// group's number, the other dimensions in order, then the position within the group. A group is
/// whole words and never spans two cells, so every message is whole words.
struct Layout {
  DType type = DType::F32;
  Shape shape;         ///< At least one dimension, and no zero extent.
  Shape chunks;        ///< A cell's extents. `chunks[lane]` is a multiple of `group`.
  Shape tile_strides;  ///< Zero for a dimension that is not cut.
  int64_t first_tile = 0;
  int lane = 0;
  int64_t group = 1;

  int64_t cells(int dim) const { return ceil_div(shape[dim], chunks[dim]); }
  int64_t cell_count() const;
  /// One past the highest tile used.
  int64_t end_tile() const;
  Bytes cell_bytes() const;
  /// Strides within a cell, in elements. That of `lane` leads from one group to the next.
  Shape local_strides() const;
  /// The bytes that an off-chip transfer carries: the elements, with lanes padded to groups.
  Bytes padded_bytes() const;
  /// For a packed type: the same memory as uint8, with the elements packed along the lanes.
  Layout as_bytes() const;
  bool operator==(const Layout&) const = default;
};

std::string to_string(const Layout& layout);

}  // namespace quiltsim
