#include "simulator/hand_made.h"

namespace quiltsim {
namespace {

constexpr Address kBank = 16384;
const SimulateOptions kConflicts = {.fidelity = Fidelity::Cycle, .bank_conflicts = true};

Cycles stalls(const HandMade& made) { return made.time(kConflicts).cycles - made.time().cycles; }

Cycles stalls_of_copy(Address from, Address to) {
  HandMade made;
  made.copy({120}, from, to);
  return stalls(made);
}

TEST(Banks, ACopyStallsForEachVectorThatSharesABank) {
  EXPECT_EQ(stalls_of_copy(0, 8192), 60);
  EXPECT_EQ(stalls_of_copy(0, kBank), 0);
  EXPECT_EQ(stalls_of_copy(0, kBank - 80), 10);
}

TEST(Banks, TheMatrixUnitStallsWhereItsInputAndSumsShareABank) {
  // [12, 8] x [8, 16] in fp32: one pass of 12 positions, each of 8 slots.
  const auto operand = [](int row, int lane, int64_t width) {
    return Operand{.access = {.dims = {Index::of(row) * width, Index::of(lane)}}, .group = width};
  };
  const Kernel product{
      "matrix", AxisSet::of(2), 1, {false, false}, AxisSet::of(0), {}, ProductTypes{}, 0, 2};
  for (const auto& [sums, wanted] : {std::pair(Address{4096}, 12 * 8), {kBank, 0}}) {
    HandMade made;
    const ComputePatternId pattern = made.program.compute_patterns.add(
        {product, {{{12, 16, 8}, {operand(0, 2, 8), operand(1, 2, 8)}, {operand(0, 1, 16)}}}, {0}});
    made.add(ComputeStep{pattern, {0, 1024, sums}});
    EXPECT_EQ(stalls(made), wanted);
  }
}

}  // namespace
}  // namespace quiltsim
