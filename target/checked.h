#pragma once

#include "target/error.h"
#include "target/types.h"

namespace quiltsim {

/// Arithmetic on figures that come from users' files. Overflow is bad input.
inline int64_t checked_sum(int64_t left, int64_t right) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(left, right, &sum), "a count is above the limit of 2^63");
  return sum;
}

inline int64_t checked_product(int64_t left, int64_t right) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(left, right, &product), "a count is above the limit of 2^63");
  return product;
}

}  // namespace quiltsim
