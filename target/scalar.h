#pragma once

#include "target/types.h"

namespace quiltsim {

inline Scalar scalar_of(DType type, double value) { return traits(type).nearest(value); }

/// Converts as a tile does: floats round to nearest even, and integers wrap.
Scalar cast(Scalar value, DType from, DType to);

inline Scalar load_scalar(const std::byte* address, DType type) {
  return traits(type).load(address);
}
inline void store_scalar(std::byte* address, DType type, Scalar value) {
  traits(type).store(address, value);
}

inline double largest_finite(DType type) { return traits(type).largest; }

}  // namespace quiltsim
