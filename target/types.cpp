#include "target/types.h"

#include <fmt/format.h>

#include "target/error.h"

namespace quiltsim {

int64_t element_count(const Shape& shape) {
  require(shape.size() <= kMaxRank, "rank {} is above the limit of {}", shape.size(), kMaxRank);
  // Zero extents are skipped in the bound, so that strides of an empty tensor cannot overflow.
  int64_t bound = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) refuse("shape {} has a negative extent", to_string(shape));
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(bound, extent, &bound) || bound > kMaxElements) {
      refuse("shape {} is above the limit of 2^40 elements", to_string(shape));
    }
  }
  return empty ? 0 : bound;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (auto dim = std::ssize(shape) - 1; dim > 0; --dim) {
    strides[dim - 1] = strides[dim] * shape[dim];
  }
  return strides;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

bool advance(Shape& index, const Shape& shape) {
  for (auto dim = std::ssize(shape) - 1; dim >= 0; --dim) {
    if (++index[dim] < shape[dim]) return true;
    index[dim] = 0;
  }
  return false;
}

}  // namespace quiltsim
