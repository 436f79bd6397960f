#include <Eigen/Core>
#include <cmath>
#include <cstring>
#include <limits>

#include "target/types.h"

namespace quiltsim {
namespace {

template <typename T>
Scalar widen(T value) {
  if constexpr (std::is_integral_v<T>) {
    return {.integer = static_cast<int64_t>(value)};
  } else {
    return {.real = static_cast<double>(value)};
  }
}

template <typename T>
Scalar nearest(double value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return {};
    if (value >= static_cast<double>(Limits::max())) return widen(Limits::max());
    if (value <= static_cast<double>(Limits::min())) return widen(Limits::min());
  }
  return widen(static_cast<T>(value));
}

template <typename T>
Scalar load(const std::byte* address) {
  if constexpr (std::is_same_v<T, bool>) return widen(*address != std::byte{0});
  T stored{};
  std::memcpy(static_cast<void*>(&stored), address, sizeof stored);
  return widen(stored);
}

template <typename T>
void store(std::byte* address, Scalar value) {
  const T stored =
      std::is_integral_v<T> ? static_cast<T>(value.integer) : static_cast<T>(value.real);
  std::memcpy(address, &stored, sizeof stored);
}

/// Completes an entry from the C++ type that has its bits and its conversions.
template <typename T>
constexpr NumberType stored_as(NumberType type) {
  type.bits = 8 * sizeof(T);
  type.is_float = !std::is_integral_v<T>;
  if constexpr (std::is_arithmetic_v<T>) {
    type.largest = static_cast<double>(std::numeric_limits<T>::max());
  }
  type.nearest = nearest<T>;
  type.load = load<T>;
  type.store = store<T>;
  return type;
}

using enum DType;

constexpr NumberType kTable[] = {
    stored_as<Eigen::half>({"fp16", 10, "f2", F16, F32, 16, true, 0x1.ffcp15}),
    stored_as<float>({"fp32", 1, "f4", F32, F32}),
    stored_as<double>({"fp64", 11, "f8", F64, F64}),
    stored_as<Eigen::bfloat16>({"bf16", 16, "", F32, F32, 16, true, 0x1.fep127}),
    stored_as<bool>({"bool", 9, "b1", Bool, Bool}),
    stored_as<std::int8_t>({"int8", 3, "i1", I8, I8}),
    stored_as<std::uint8_t>({"uint8", 2, "u1", U8, U8}),
    stored_as<std::int16_t>({"int16", 5, "i2", I16, I16}),
    stored_as<std::uint16_t>({"uint16", 4, "u2", U16, U16}),
    stored_as<std::int32_t>({"int32", 6, "i4", I32, I32}),
    stored_as<std::uint32_t>({"uint32", 12, "u4", U32, U32}),
    stored_as<std::int64_t>({"int64", 7, "i8", I64, I64}),
    stored_as<std::uint64_t>({"uint64", 13, "u8", U64, U64}),
};

}  // namespace

constinit const std::span<const NumberType> kNumberTypes = kTable;

}  // namespace quiltsim
