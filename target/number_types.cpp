#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "target/types.h"

namespace quiltsim {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

constexpr double power_of_two(int64_t exponent) {
  return std::bit_cast<double>((exponent + 1023) << 52);
}
constexpr int64_t exponent_of(double positive) {
  return (std::bit_cast<int64_t>(positive) >> 52) - 1023;
}

// ---- Types that C++ or Eigen has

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

template <typename T>
constexpr NumberType stored_as(NumberType type) {
  using Limits = std::numeric_limits<T>;
  type.bits = 8 * sizeof(T);
  type.is_float = !std::is_integral_v<T>;
  if constexpr (std::is_integral_v<T>) {
    type.precision = type.bits;
    type.lowest = static_cast<double>(Limits::min());
    type.largest = static_cast<double>(Limits::max());
  } else {
    type.precision = Limits::digits;
    type.least = power_of_two(Limits::min_exponent - 1) / power_of_two(Limits::digits - 1);
    type.largest = (2 - power_of_two(1 - Limits::digits)) * power_of_two(Limits::max_exponent - 1);
    type.lowest = -type.largest;
  }
  type.in_numpy = !std::is_same_v<T, Eigen::bfloat16>;
  type.nearest = nearest<T>;
  type.load = load<T>;
  type.store = store<T>;
  return type;
}

// ---- Types of at most a byte. Each is a mapping between its codes and numbers.

/// What a small float makes of the codes at the ends of its range.
enum class Specials : std::uint8_t {
  Ieee,          ///< The top exponent is for infinities and NaN.
  TopIsNan,      ///< No infinities, and only the last code is NaN.
  UnsignedZero,  ///< No infinities, and the code of -0 is NaN.
  None,          ///< Overflow saturates, and NaN becomes -0.
};

template <int kWidth, int kFraction, int kBias, Specials kSpecials>
struct SmallFloat {
  using enum Specials;
  static constexpr int kBits = kWidth, kPrecision = kFraction + 1;
  static constexpr bool kIsFloat = true;
  static constexpr int kSign = 1 << (kBits - 1);
  static constexpr int kLargest = kSign - 1 -
                                  (kSpecials == Ieee       ? 1 << kFraction
                                   : kSpecials == TopIsNan ? 1
                                                           : 0);

  static constexpr double decode(int code) {
    const int size = code & (kSign - 1);
    const double sign = code == size ? 1 : -1;
    if (kSpecials == Ieee && size == kLargest + 1)
      return sign * std::numeric_limits<double>::infinity();
    if (size > kLargest || (kSpecials == UnsignedZero && code == kSign)) return kNan;
    const int exponent = std::max(1, size >> kFraction);
    const int steps = size - ((exponent - 1) << kFraction);
    return sign * steps * power_of_two(exponent - kBias - kFraction);
  }

  static int encode(double value) {
    const int sign = std::signbit(value) ? kSign : 0;
    if (std::isnan(value)) return kSpecials == Ieee || kSpecials == TopIsNan ? kSign - 1 : kSign;
    const double size = std::min(std::abs(value), 2 * decode(kLargest));
    const int64_t exponent = std::max<int64_t>(exponent_of(size), 1 - kBias);
    // Doubles from 2^52 on are whole, so the addition rounds to nearest even.
    const double steps = size * power_of_two(kFraction - exponent) + 0x1p52 - 0x1p52;
    const auto code = static_cast<int>(((exponent + kBias - 1) << kFraction) + int64_t(steps));
    if (kSpecials == UnsignedZero) return code > kLargest ? kSign : code == 0 ? 0 : sign | code;
    return sign | std::min(code, kSpecials == None ? kLargest : kLargest + 1);
  }
};

/// Takes a number's own exponent, so it rounds towards zero. It has no zero and no sign.
struct Exponent {
  static constexpr int kBits = 8, kPrecision = 1;
  static constexpr bool kIsFloat = true;

  static constexpr double decode(int code) { return code == 255 ? kNan : power_of_two(code - 127); }
  static int encode(double value) {
    return static_cast<int>(std::clamp<int64_t>(exponent_of(std::abs(value)) + 127, 0, 255));
  }
};

template <int kWidth, bool kSigned>
struct SmallInteger {
  static constexpr int kBits = kWidth, kPrecision = kWidth;
  static constexpr bool kIsFloat = false;

  static constexpr double decode(int code) {
    return kSigned && code >> (kBits - 1) != 0 ? code - (1 << kBits) : code;
  }
  static int encode(int64_t value) { return static_cast<int>(value & ((1 << kBits) - 1)); }
};

template <int kWidth>
struct SignAndMagnitude {
  static constexpr int kBits = kWidth, kPrecision = kWidth - 1;
  static constexpr bool kIsFloat = false;
  static constexpr int kSign = 1 << kPrecision;

  static constexpr double decode(int code) { return code >= kSign ? kSign - code : code; }
  static int encode(int64_t value) {
    return (value < 0 ? kSign : 0) | static_cast<int>(std::abs(value % kSign));
  }
};

template <typename Code>
class Coded {
 public:
  static constexpr NumberType complete(NumberType type) {
    type.computes = type.in_numpy = false;
    type.bits = Code::kBits;
    type.is_float = Code::kIsFloat;
    type.precision = Code::kPrecision;
    type.least = extreme(1, [](double x, double best) { return x > 0 && x < best; });
    type.lowest = kLowest;
    type.largest = kLargest;
    type.nearest = nearest;
    type.load = load;
    type.store = store;
    return type;
  }

 private:
  static constexpr std::array kValues = [] {
    std::array<double, 1 << Code::kBits> values{};
    for (int code = 0; code < std::ssize(values); ++code) values[code] = Code::decode(code);
    return values;
  }();

  template <typename Better>
  static constexpr double extreme(double best, Better better) {
    for (const double value : kValues) {
      if (__builtin_isfinite(value) && better(value, best)) best = value;
    }
    return best;
  }
  static constexpr double kLowest = extreme(1, std::less()), kLargest = extreme(1, std::greater());

  static Scalar nearest(double value) {
    if constexpr (Code::kIsFloat) return {.real = kValues[Code::encode(value)]};
    return widen(std::isnan(value) ? 0 : int64_t(std::clamp(value, kLowest, kLargest)));
  }
  static Scalar load(const std::byte* address) {
    const double value = kValues[std::to_integer<size_t>(*address) % kValues.size()];
    return Code::kIsFloat ? widen(value) : widen(int64_t(value));
  }
  static void store(std::byte* address, Scalar value) {
    if constexpr (Code::kIsFloat) {
      *address = std::byte(Code::encode(value.real));
    } else {
      *address = std::byte(Code::encode(value.integer));
    }
  }
};

template <typename Code>
constexpr NumberType coded(NumberType type) {
  return Coded<Code>::complete(type);
}

using enum DType;
using enum Specials;

constexpr bool kPowers = true;

// The small floats are those of ONNX's documentation, and the block floats Tenstorrent's.
constexpr NumberType kTable[] = {
    stored_as<Eigen::half>({"fp16", 10, "f2", F32}),
    stored_as<float>({"fp32", 1, "f4", F32}),
    stored_as<double>({"fp64", 11, "f8", F64}),
    stored_as<Eigen::bfloat16>({"bf16", 16, "bfloat16", F32}),
    stored_as<bool>({"bool", 9, "b1", Bool}),
    stored_as<std::int8_t>({"int8", 3, "i1", I8}),
    stored_as<std::uint8_t>({"uint8", 2, "u1", U8}),
    stored_as<std::int16_t>({"int16", 5, "i2", I16}),
    stored_as<std::uint16_t>({"uint16", 4, "u2", U16}),
    stored_as<std::int32_t>({"int32", 6, "i4", I32}),
    stored_as<std::uint32_t>({"uint32", 12, "u4", U32}),
    stored_as<std::int64_t>({"int64", 7, "i8", I64}),
    stored_as<std::uint64_t>({"uint64", 13, "u8", U64}),
    coded<SmallFloat<8, 3, 7, TopIsNan>>({"fp8", 17, "float8_e4m3fn", F32, 0, kPowers}),
    coded<SmallFloat<8, 3, 8, UnsignedZero>>({"fp8e4m3fnuz", 18, "float8_e4m3fnuz"}),
    coded<SmallFloat<8, 2, 15, Ieee>>({"fp8e5m2", 19, "float8_e5m2", F32, 0, kPowers}),
    coded<SmallFloat<8, 2, 16, UnsignedZero>>({"fp8e5m2fnuz", 20, "float8_e5m2fnuz"}),
    coded<SmallFloat<4, 1, 1, None>>({"fp4", 23, "float4_e2m1fn", F32, 32, kPowers}),
    coded<SmallInteger<4, true>>({"int4", 22, "int4", I4, 32}),
    coded<SmallInteger<4, false>>({"uint4", 21, "uint4", U4}),
    coded<SmallInteger<2, true>>({"int2", 26, "int2", I2}),
    coded<SmallInteger<2, false>>({"uint2", 25, "uint2", U2}),
    coded<Exponent>({"e8m0", 24, "float8_e8m0fnu"}),
    coded<SignAndMagnitude<8>>({"bfp8", -1, "", Bfp8, 16, kPowers}),
    coded<SignAndMagnitude<4>>({"bfp4", -1, "", Bfp4, 16, kPowers}),
};

}  // namespace

constinit const std::span<const NumberType> kNumberTypes = kTable;

}  // namespace quiltsim
