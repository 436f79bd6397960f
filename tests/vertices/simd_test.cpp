#include "vertices/simd.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace quiltsim {
namespace {

TEST(Simd, EveryHalfAndItsNeighbourhoodConvertsAsOneElementDoes) {
  constexpr size_t kCount = 1 << 16;
  std::vector<float> values(kCount);
  for (const DType type : {DType::F16, DType::BF16}) {
    const int dropped = 24 - traits(type).precision;
    const std::uint32_t tie = 1U << (dropped - 1);
    std::vector<std::uint16_t> halves(kCount);
    for (size_t code = 0; code < kCount; ++code) halves[code] = static_cast<std::uint16_t>(code);
    for (const std::uint32_t offset : {0U, tie - 1, tie, tie + 1}) {
      simd::widen_halves(type, halves.data(), values.data(), kCount);
      std::vector<double> wanted;
      for (size_t code = 0; code < kCount; ++code) {
        const auto exact = static_cast<float>(
            load_scalar(reinterpret_cast<const std::byte*>(&halves[code]), type).real);
        const auto moved = [&](float x) {
          return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) | offset);
        };
        wanted.push_back(scalar_of(type, moved(exact)).real);
        values[code] = moved(values[code]);
      }
      simd::round_to_halves(type, values.data(), kCount);
      for (size_t code = 0; code < kCount; ++code) {
        if (values[code] == wanted[code] || (std::isnan(values[code]) && std::isnan(wanted[code])))
          continue;
        FAIL() << name_of(type) << ' ' << code << " + " << offset;
      }
    }
  }
}

}  // namespace
}  // namespace quiltsim
