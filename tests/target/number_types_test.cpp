#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "target/tensor.h"

namespace quiltsim {
namespace {

using enum DType;

double decoded(DType type, int code) {
  const std::array bytes = {std::byte(code & 0xff), std::byte(code >> 8)};
  return cast(load_scalar(bytes.data(), type), type, F64).real;
}

bool same(double x, double y) {
  return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
}

TEST(NumberTypes, EachEntryAgreesWithItsOwnConversions) {
  std::set<std::string_view> names;
  for (size_t k = 0; k < kNumberTypes.size(); ++k) {
    const auto type = static_cast<DType>(k);
    const NumberType& entry = traits(type);
    SCOPED_TRACE(entry.name);
    EXPECT_TRUE(names.insert(entry.name).second);
    if (entry.onnx_code >= 0) {
      EXPECT_EQ(find_type(entry.onnx_code, &NumberType::onnx_code), type);
    }
    EXPECT_TRUE(holds(numpy_type(type), type));
    std::array<std::byte, 8> bytes{};
    for (const double value : {entry.lowest, entry.least, 1.0, entry.largest}) {
      store_scalar(bytes.data(), type, scalar_of(type, value));
      EXPECT_EQ(cast(load_scalar(bytes.data(), type), type, F64).real, value);
    }
  }
}

/// A float as its standard gives it. Magnitudes above `last` are not finite.
struct Format {
  DType type;
  int fraction_bits, bias, last;
  double overflow;  ///< What a number beyond the largest becomes.
  bool has_negative_zero = true;

  /// The formula goes on beyond `last`, to say where rounding overflows.
  double magnitude(int code) const {
    const int exponent = code >> fraction_bits, fraction = code % (1 << fraction_bits);
    return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  }
  double value(int code, double sign) const {
    if (code == 0 && !has_negative_zero) return 0;
    return sign * (code > last ? overflow : magnitude(code));
  }
};

constexpr double kInf = INFINITY, kNan = NAN;
const Format kFormats[] = {{F16, 10, 15, 0x7bff, kInf}, {BF16, 7, 127, 0x7f7f, kInf},
                           {E4M3, 3, 7, 0x7e, kNan},    {E4M3Fnuz, 3, 8, 0x7f, kNan, false},
                           {E5M2, 2, 15, 0x7b, kInf},   {E5M2Fnuz, 2, 16, 0x7f, kNan, false},
                           {E2M1, 1, 1, 7, 6}};

TEST(NumberTypes, EveryCodeOfAFloatHasItsDefinedValue) {
  for (const Format& format : kFormats) {
    const int sign_bit = 1 << (bits_of(format.type) - 1);
    EXPECT_EQ(largest_finite(format.type), format.magnitude(format.last));
    for (int code = 0; code < 2 * sign_bit; ++code) {
      const int size = code % sign_bit;
      const bool is_nan = size > format.last + 1 || (code == sign_bit && !format.has_negative_zero);
      ASSERT_PRED2(same, decoded(format.type, code),
                   is_nan ? kNan : format.value(size, code == size ? 1 : -1))
          << name_of(format.type) << ' ' << code;
    }
  }
}

TEST(NumberTypes, EveryGapOfAFloatRoundsToNearestEven) {
  for (const Format& format : kFormats) {
    const auto expect = [&](float x, int code) {
      for (const double sign : {1, -1}) {
        ASSERT_PRED2(same, scalar_of(format.type, sign * x).real, format.value(code, sign))
            << name_of(format.type) << ' ' << sign * x;
      }
    };
    for (int code = 0; code <= format.last && !HasFailure(); ++code) {
      const auto middle =
          static_cast<float>((format.magnitude(code) + format.magnitude(code + 1)) / 2);
      expect(static_cast<float>(format.magnitude(code)), code);
      expect(std::nextafter(middle, 0.0F), code);
      expect(middle, code + code % 2);
      expect(std::nextafter(middle, INFINITY), code + 1);
    }
    expect(INFINITY, format.last + 1);
    EXPECT_EQ(std::isnan(scalar_of(format.type, kNan).real), format.type != E2M1);
  }
}

TEST(NumberTypes, AnExponentRoundsDown) {
  for (int code = 0; code < 255; ++code) {
    const double power = std::ldexp(1, code - 127);
    EXPECT_EQ(decoded(E8M0, code), power);
    EXPECT_EQ(scalar_of(E8M0, power).real, power);
    EXPECT_EQ(scalar_of(E8M0, std::nextafter(2 * power, 0)).real, power);
  }
  EXPECT_EQ(scalar_of(E8M0, 0).real, 0x1p-127);
  EXPECT_TRUE(std::isnan(scalar_of(E8M0, kInf).real));
}

TEST(NumberTypes, EveryCodeOfASmallIntegerHasItsDefinedValue) {
  for (const DType type : {I8, U8, I4, U4, I2, U2, Bfp8, Bfp4}) {
    const int half = 1 << (bits_of(type) - 1);
    for (int code = 0; code < 2 * half; ++code) {
      const int value = code < half || type == U8 || type == U4 || type == U2 ? code
                        : type == Bfp8 || type == Bfp4                        ? half - code
                                                                              : code - 2 * half;
      EXPECT_EQ(decoded(type, code), value) << name_of(type);
      EXPECT_EQ(Tensor::of_integers(type, {}, {value}).integers()[0], value) << name_of(type);
    }
    EXPECT_EQ(scalar_of(type, 1e9).integer, largest_finite(type));
  }
}

TEST(NumberTypes, HoldingMeansEveryValue) {
  for (const DType wide : {F16, BF16, E4M3, E5M2, I8, Bfp8, Bfp4}) {
    for (const DType narrow : {E4M3, E4M3Fnuz, E5M2, E5M2Fnuz, E2M1, I8, I4, U4, Bfp8, Bfp4}) {
      for (int code = 0; holds(wide, narrow) && code < 1 << bits_of(narrow); ++code) {
        const double value = decoded(narrow, code);
        if (!std::isfinite(value)) continue;
        ASSERT_EQ(cast(scalar_of(wide, value), wide, F64).real, value)
            << name_of(wide) << ' ' << name_of(narrow);
      }
    }
  }
}

TEST(NumberTypes, PackingPairsNeighboursAlongOneDimension) {
  const Tensor tensor = Tensor::of_integers(I4, {3, 2}, {1, 2, 3, -4, 5, 6});
  EXPECT_EQ(packed(tensor, 0), Tensor::of_integers(U8, {2, 2}, {0x31, 0xc2, 0x05, 0x06}));
  EXPECT_EQ(packed(tensor, 1), Tensor::of_integers(U8, {3, 1}, {0x21, 0xc3, 0x65}));
  for (const int dim : {0, 1}) EXPECT_EQ(unpacked(packed(tensor, dim), dim, I4, {3, 2}), tensor);
}

}  // namespace
}  // namespace quiltsim
