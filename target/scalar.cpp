#include "target/scalar.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace quiltsim {
namespace {

/// Calls `action` with a value of the C++ type that stores `type`.
template <typename Action>
auto with_storage(DType type, Action action) {
  switch (type) {
    case DType::F16:
      return action(Eigen::half{});
    case DType::F32:
      return action(float{});
    case DType::F64:
      return action(double{});
    case DType::BF16:
      return action(Eigen::bfloat16{});
    case DType::I8:
      return action(std::int8_t{});
    case DType::Bool:
    case DType::U8:
      return action(std::uint8_t{});
    case DType::I16:
      return action(std::int16_t{});
    case DType::U16:
      return action(std::uint16_t{});
    case DType::I32:
      return action(std::int32_t{});
    case DType::U32:
      return action(std::uint32_t{});
    case DType::I64:
      return action(std::int64_t{});
    case DType::U64:
      break;
  }
  return action(std::uint64_t{});
}

template <typename T>
Scalar widen(T value) {
  if constexpr (std::is_integral_v<T>) {
    return {.integer = static_cast<int64_t>(value)};
  } else {
    return {.real = static_cast<double>(value)};
  }
}

template <typename T>
T narrow(Scalar value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(value.integer);
  } else {
    return static_cast<T>(value.real);
  }
}

}  // namespace

bool Scalar::operator==(const Scalar& other) const {
  return std::bit_cast<int64_t>(real) == std::bit_cast<int64_t>(other.real) &&
         integer == other.integer;
}

Scalar scalar_of(DType type, double value) {
  if (type == DType::Bool) return {.integer = value != 0};
  return with_storage(type, [value]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (std::isnan(value)) return Scalar{};
      if (value >= static_cast<double>(Limits::max())) return widen(Limits::max());
      if (value <= static_cast<double>(Limits::min())) return widen(Limits::min());
    }
    return widen(static_cast<T>(value));
  });
}

Scalar cast(Scalar value, DType from, DType to) {
  if (is_float(from)) return scalar_of(to, value.real);
  if (is_float(to)) {
    return scalar_of(to, from == DType::U64
                             ? static_cast<double>(static_cast<std::uint64_t>(value.integer))
                             : static_cast<double>(value.integer));
  }
  if (to == DType::Bool) return {.integer = value.integer != 0};
  return with_storage(to, [value]<typename T>(T) { return widen(narrow<T>(value)); });
}

Scalar load_scalar(const std::byte* address, DType type) {
  if (type == DType::Bool) return {.integer = *address != std::byte{0}};
  return with_storage(type, [address]<typename T>(T stored) {
    std::memcpy(static_cast<void*>(&stored), address, sizeof stored);
    return widen(stored);
  });
}

void store_scalar(std::byte* address, DType type, Scalar value) {
  with_storage(type, [=]<typename T>(T) {
    const T stored = narrow<T>(value);
    std::memcpy(address, &stored, sizeof stored);
  });
}

double largest_finite(DType type) {
  return with_storage(
      type, []<typename T>(T) { return static_cast<double>(std::numeric_limits<T>::max()); });
}

}  // namespace quiltsim
