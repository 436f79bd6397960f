#include "compiler/graph/adjoint.h"

#include <gmock/gmock.h>

#include "support/reference.h"

namespace quiltsim {
namespace {

TEST(SumInto, MatchesAPlainScatterOnRandomWindows) {
  std::mt19937 random(1);
  const auto pick = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 500; ++trial) {
    const Shape extents = {pick(1, 6), pick(1, 5), pick(1, 3), pick(1, 3)};
    const Shape shape = {pick(1, 12), pick(1, 6)};
    Access target;
    target.dims = {Index::of(0) * pick(-1, 3) + Index::of(1) * pick(-2, 2) + pick(-2, 3),
                   Index::of(pick(1, 2)) * pick(-2, 2) + pick(0, 2)};
    const Tensor values = random_tensor(random, DType::F64, extents);

    std::vector<double> expected(element_count(shape));
    Shape point(4);
    int64_t flat = 0;
    do {
      const int64_t row = target.dims[0].at(point);
      const int64_t column = target.dims[1].at(point);
      const double value = values.at(flat++).real;
      if (row >= 0 && row < shape[0] && column >= 0 && column < shape[1]) {
        expected[row * shape[1] + column] += value;
      }
    } while (advance(point, extents));

    Graph graph;
    Builder builder(graph);
    const op::Compute terms{extents, {}, {Access::identity(4), {}}, op::Product{}};
    const std::vector inputs = {builder.constant(values), builder.scalar(DType::F64, 1)};
    builder.output("y", sum_into(builder, terms, inputs, target, shape));
    EXPECT_THAT(Reference(graph).step({}).at("y").reals(),
                testing::Pointwise(testing::DoubleNear(1e-12), expected))
        << to_string(target);
  }
}

}  // namespace
}  // namespace quiltsim
