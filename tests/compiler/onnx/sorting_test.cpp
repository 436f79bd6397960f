#include "compiler/onnx/operators/sorting.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "support/reference.h"

namespace quiltsim {
namespace {

/// Few distinct values make many ties.
void expect_stable_order(int64_t length, int64_t count, bool descending, int64_t few_pairs) {
  constexpr int64_t kRows = 2;
  std::mt19937 random(length);
  std::vector<double> values(length * kRows);
  for (double& value : values) {
    const auto draw = static_cast<double>(random() % 20);
    value = draw == 0 ? -INFINITY : draw == 1 ? INFINITY : draw;
  }
  Graph graph;
  Builder builder(graph);
  const TensorId x = builder.input("x", DType::F32, {length, kRows});
  builder.output("y", first_in_order(builder, x, 0, count, descending, few_pairs));
  const Tensor got =
      Reference(graph).step({{"x", Tensor::of_reals(DType::F32, {length, kRows}, values)}}).at("y");
  for (int64_t row = 0; row < kRows; ++row) {
    Shape order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, {}, [&](int64_t k) { return values[k * kRows + row] * (descending ? -1 : 1); });
    for (int64_t k = 0; k < count; ++k)
      ASSERT_EQ(got.at(k * kRows + row).integer, order[k]) << count << " of " << length;
  }
}

TEST(Sorting, AgreesWithAStableSortByEveryMethod) {
  for (const bool descending : {false, true}) {
    expect_stable_order(37, 37, descending, kFewPairs);
    for (const auto& [length, count] : {std::pair(70, 70), {203, 3}, {301, 20}, {1100, 1}})
      expect_stable_order(length, count, descending, 0);
  }
}

}  // namespace
}  // namespace quiltsim
