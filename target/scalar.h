#pragma once

#include "target/types.h"

namespace quiltsim {

/// One element of any type: floats use `real`, integers and booleans use `integer`.
struct Scalar {
  double real = 0;
  int64_t integer = 0;

  /// Compares bits, so that NaN equals itself and the two zeros differ.
  bool operator==(const Scalar& other) const;
};

/// The nearest value of `type`. Integer types saturate.
Scalar scalar_of(DType type, double value);

/// Converts as a tile does: floats round to nearest even, and integers wrap.
Scalar cast(Scalar value, DType from, DType to);

Scalar load_scalar(const std::byte* address, DType type);
void store_scalar(std::byte* address, DType type, Scalar value);

/// The largest finite value of a float type.
double largest_finite(DType type);

}  // namespace quiltsim
