#include "target/cell_boxes.h"

#include <algorithm>

namespace quiltsim {
namespace {

void visit_part(CellBox box, const LayoutPart& part, int64_t grain,
                const std::function<void(const CellBox&)>& visit) {
  const int64_t low = box.first[part.dim], end = low + box.extents[part.dim];
  const int64_t period = part.period * grain;
  for (int64_t start = low / period * period + part.begin * grain; start < end; start += period) {
    box.first[part.dim] = std::max(start, low);
    box.extents[part.dim] = std::min(start + part.size * grain, end) - box.first[part.dim];
    if (box.extents[part.dim] > 0) visit(box);
  }
}

}  // namespace

void for_each_box(const OffChipCopy& copy, const std::function<void(const CellBox&)>& visit) {
  const Layout& layout = copy.layout;
  const auto rank = static_cast<int>(layout.shape.size());
  Shape cells(rank), cell(rank);
  for (int dim = 0; dim < rank; ++dim) cells[dim] = layout.cells(dim);
  CellBox box{.first = cell, .extents = cell};
  do {
    box.tile = 0;
    for (int dim = 0; dim < rank; ++dim) {
      box.first[dim] = cell[dim] * layout.chunks[dim];
      box.extents[dim] = std::min(layout.chunks[dim], layout.shape[dim] - box.first[dim]);
      box.tile += cell[dim] * layout.tile_strides[dim];
    }
    if (copy.background)
      std::tie(box.tile, box.cell_offset) = folded(layout, copy.background->tiles, box.tile);
    box.tile += layout.first_tile;
    if (copy.part) {
      visit_part(box, *copy.part, copy.part->dim == layout.lane ? layout.group : 1, visit);
    } else {
      visit(box);
    }
  } while (advance(cell, cells));
}

}  // namespace quiltsim
