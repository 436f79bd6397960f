#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>

#include "target/scalar.h"

namespace quiltsim {
namespace {

TEST(NumberTypes, EachEntryAgreesWithItsOwnConversions) {
  std::set<int> codes;
  for (size_t k = 0; k < kNumberTypes.size(); ++k) {
    const auto type = static_cast<DType>(k);
    const NumberType& entry = traits(type);
    SCOPED_TRACE(entry.name);
    EXPECT_TRUE(codes.insert(entry.onnx_code).second);
    EXPECT_GE(largest_finite(entry.held_as), entry.largest);
    EXPECT_EQ(cast(scalar_of(type, entry.largest), type, DType::F64).real, entry.largest);
    EXPECT_EQ(std::isinf(scalar_of(type, 2 * entry.largest).real), entry.is_float);
    std::array<std::byte, 8> bytes{};
    for (const double value : {0.0, 1.0, -3.0, 100.25, entry.largest}) {
      store_scalar(bytes.data(), type, scalar_of(type, value));
      EXPECT_EQ(load_scalar(bytes.data(), type), scalar_of(type, value));
    }
  }
}

}  // namespace
}  // namespace quiltsim
