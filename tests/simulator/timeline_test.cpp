#include "simulator/timeline.h"

#include <gtest/gtest.h>

#include <random>

namespace quiltsim {
namespace {

TEST(Lane, EachSliceHoldsWhatCountingEveryCycleFinds) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    const size_t limit = round % 4 == 0 ? kEverySpan : 4 + random() % 60;
    Lane lane(limit);
    std::map<Cycles, TimeKind> cycles;
    Cycles start = 0;
    for (int k = 0; k < 300; ++k) {
      start += random() % 12;
      const auto kind = static_cast<TimeKind>(random() % 4);
      const Cycles end = start + random() % 10;
      lane.add({RowId(k), kind, start, end});
      for (Cycles cycle = start; cycle < end; ++cycle) cycles.emplace(cycle, kind);
    }
    EXPECT_LE(lane.slices().size(), limit);
    EXPECT_EQ(lane.grain() == 0, limit == kEverySpan);
    Cycles last_end = 0;
    for (const Slice& slice : lane.slices()) {
      EXPECT_GE(slice.span.start, last_end);
      last_end = slice.span.end;
      std::array<Cycles, 4> counted{};
      for (Cycles cycle = slice.span.start; cycle < slice.span.end; ++cycle) {
        if (const auto node = cycles.extract(cycle)) ++counted[static_cast<size_t>(node.mapped())];
      }
      EXPECT_EQ(slice.cycles, counted);
    }
    EXPECT_TRUE(cycles.empty());
  }
}

}  // namespace
}  // namespace quiltsim
