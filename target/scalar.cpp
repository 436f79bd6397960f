#include "target/scalar.h"

#include <array>
#include <bit>

namespace quiltsim {

bool Scalar::operator==(const Scalar& other) const {
  return std::bit_cast<int64_t>(real) == std::bit_cast<int64_t>(other.real) &&
         integer == other.integer;
}

Scalar cast(Scalar value, DType from, DType to) {
  if (is_float(from)) {
    if (is_float(to) || !is_packed(to)) return scalar_of(to, value.real);
    // ONNX's own cases wrap a float that is out of a packed integer's range.
    value = scalar_of(DType::I64, value.real);
  }
  if (is_float(to)) {
    return scalar_of(to, from == DType::U64
                             ? static_cast<double>(static_cast<std::uint64_t>(value.integer))
                             : static_cast<double>(value.integer));
  }
  if (to == DType::Bool) return {.integer = value.integer != 0};
  std::array<std::byte, sizeof(int64_t)> stored;
  store_scalar(stored.data(), to, value);
  return load_scalar(stored.data(), to);
}

}  // namespace quiltsim
