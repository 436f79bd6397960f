#pragma once

#include <functional>

#include "target/program.h"

namespace quiltsim {

/// Elements of a copy that lie in one cell.
struct CellBox {
  int64_t tile = 0;
  Bytes cell_offset = 0;  ///< Of the cell, on an I/O tile that holds several.
  Shape first, extents;   ///< Within the layout's shape. Lanes begin at a group.
};

/// Visits boxes that hold each of the copy's elements once.
void for_each_box(const OffChipCopy& copy, const std::function<void(const CellBox&)>& visit);

}  // namespace quiltsim
