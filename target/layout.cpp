#include "target/layout.h"

#include <fmt/core.h>

namespace quiltsim {

int64_t Layout::cell_count() const {
  int64_t count = 1;
  for (int dim = 0; dim < std::ssize(shape); ++dim) count *= cells(dim);
  return count;
}

int64_t Layout::end_tile() const {
  int64_t last = first_tile;
  for (int dim = 0; dim < std::ssize(shape); ++dim) last += (cells(dim) - 1) * tile_strides[dim];
  return last + 1;
}

Bytes Layout::cell_bytes() const { return bytes_of(type, element_count(chunks)); }

Shape Layout::local_strides() const {
  Shape strides(shape.size());
  int64_t stride = group;
  for (auto dim = std::ssize(shape) - 1; dim >= 0; --dim) {
    if (dim == lane) continue;
    strides[dim] = stride;
    stride *= chunks[dim];
  }
  strides[lane] = stride;
  return strides;
}

Bytes Layout::padded_bytes() const {
  return bytes_of(type, element_count(shape) / shape[lane] * round_up(shape[lane], group));
}

Layout Layout::as_bytes() const {
  Layout bytes = *this;
  bytes.type = DType::U8;
  for (int64_t* count : {&bytes.shape[lane], &bytes.chunks[lane], &bytes.group})
    *count = bytes_of(type, *count);
  return bytes;
}

std::string to_string(const Layout& layout) {
  return fmt::format("{}{} in cells of {}, lanes {}x{}, tiles {}+{}", name_of(layout.type),
                     to_string(layout.shape), to_string(layout.chunks), layout.lane, layout.group,
                     layout.first_tile, to_string(layout.tile_strides));
}

}  // namespace quiltsim
