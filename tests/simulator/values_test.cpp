#include <cstring>
#include <random>

#include "simulator/hand_made.h"
#include "simulator/values/sram.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;

const StreamTensors kEight = {{StreamId(0), {counting({8})}}};

auto running(const HandMade& made) {
  return [made] { made.run(kEight); };
}

Transfer& only_transfer(HandMade& made) { return made.program.transfers.front(); }

TEST(Values, TravelThroughMessagesAndVertices) {
  EXPECT_THAT(gather_and_copy().run(kEight).stored.at(StreamId(1)).at(0).reals(),
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4, 5, 6, 7, 8));
}

TEST(Values, LoadsWrapAroundAndStoresAppendInTheHostsType) {
  HandMade made;
  const StreamId in = made.host(Direction::Load, spread(1, 1), 0);
  const StreamId out = made.host(Direction::Store, spread(1, 1), 0);
  made.program.streams[out] = {"y", Direction::Store, DType::F64, {}};
  const StreamId empty = made.program.streams.add({"e", Direction::Store, DType::I64, {0, 3}});
  made.repeat(3);
  const Values values = made.run({{in, {counting({1}, 5), counting({1}, 6)}}});
  const auto scalar = [](double value) { return Tensor::of_reals(DType::F64, {}, {value}); };
  EXPECT_THAT(values.stored.at(out), ElementsAre(scalar(5), scalar(6), scalar(5)));
  EXPECT_THAT(values.stored.at(empty), ElementsAre(Tensor(DType::I64, {0, 3})));
  EXPECT_THAT([&] { made.run(); }, RefusesWith("has no value"));
}

TEST(Values, VariablesAreReadBackAndTimingOpensNoWeights) {
  HandMade made;
  int opened = 0;
  const TensorSource source = [&] { return ++opened, counting({4}); };
  made.program.chips[0].residents = {{"w", spread(4, 2), 0, source},
                                     {"v", spread(4, 2), 8192, {}, true}};
  made.copy({1, 2});
  made.time({.check_memory = true});
  EXPECT_EQ(opened, 0);
  EXPECT_THAT(made.run().variables.at("v").reals(), ElementsAre(1, 0, 3, 4));
}

TEST(Values, AMulticastLeavesTheGapsBetweenItsRunsAlone) {
  HandMade made;
  made.host(Direction::Load, spread(8, 4), 0);
  made.program.chips[0].residents = {
      {"v", spread(6, 3, 2), 4096, source_of(counting({6}, 10)), true}};
  made.exchange({.replicas = {{2, 1}}, .shapes = {{{{2, 4, 8}}, 4}}, .messages = {{1, 2}}});
  EXPECT_THAT(made.run(kEight).variables.at("v").reals(), ElementsAre(5, 11, 6, 5, 14, 6));
}

TEST(Values, EachElementLandsWhereItsLayoutSays) {
  std::mt19937 random(3);
  const auto upto = [&](int64_t most) -> int64_t { return 1 + random() % most; };
  for (int trial = 0; trial < 100; ++trial) {
    Layout layout = {.shape = {upto(5), upto(5), upto(5)},
                     .chunks = {upto(3), upto(3), upto(3)},
                     .tile_strides = {1, 25, 5},
                     .lane = static_cast<int>(upto(3) - 1),
                     .group = upto(3)};
    layout.chunks[layout.lane] *= layout.group;
    Sram sram(layout.end_tile(), layout.cell_bytes());
    const Tensor tensor = counting(layout.shape);
    sram.write({.layout = layout, .address = 0}, tensor);
    Shape index(3);
    for (int64_t k = 0; k < tensor.size(); ++k, advance(index, layout.shape)) {
      int64_t tile = 0;
      int64_t element = 0;
      for (int dim = 0; dim < 3; ++dim) {
        const int64_t local = index[dim] % layout.chunks[dim];
        const int64_t group = dim == layout.lane ? layout.group : 1;
        tile += index[dim] / layout.chunks[dim] * layout.tile_strides[dim];
        element += local / group * layout.local_strides()[dim] + local % group;
      }
      ASSERT_EQ(load_scalar(sram.tile(tile) + 4 * element, DType::F32), tensor.at(k));
    }
    ASSERT_EQ(sram.read({.layout = layout, .address = 0}), tensor);
  }
}

TEST(MemoryCheck, CatchesADroppedMessage) {
  HandMade made = gather_and_copy();
  only_transfer(made).messages.pop_back();
  EXPECT_THAT(running(made), RefusesWith("address 4112 of tile 2 is read, but was never written, "
                                         "in a compute step of row 2 'step2'"));
}

TEST(MemoryCheck, CatchesOverlappingMessages) {
  HandMade made = gather_and_copy();
  only_transfer(made).messages[1].destination_offset = 12;
  EXPECT_THAT(running(made), RefusesWith("address 4108 of tile 2 is written twice"));
}

TEST(MemoryCheck, CatchesAMessageThatOverwritesAnothersSource) {
  HandMade made;
  made.exchange({.shapes = {{.bytes = 4}}, .messages = {{0, 1}, {1, 2}}}, 0, 0);
  EXPECT_THAT(running(made), RefusesWith("tile 1 is both sent and overwritten"));
}

TEST(MemoryCheck, AFreshBufferHoldsNoValues) {
  HandMade made = gather_and_copy();
  made.program.functions.back()[3].fresh = {{3, 4, 8220, 4}};
  EXPECT_THAT(running(made), RefusesWith("address 8220 of tile 3 is read"));
}

TEST(MemoryCheck, PaddingMayBeMovedButNotRead) {
  HandMade made;
  made.host(Direction::Load, spread(8, 10), 0);
  made.exchange({.shapes = {{.bytes = 40}}, .messages = {{0, 1}}});
  made.copy({0, 8}, 4096);
  EXPECT_NO_THROW(made.run(kEight));
  made.copy({0, 9}, 4096);
  EXPECT_THAT(running(made), RefusesWith("address 4128 of tile 1 is read"));
}

}  // namespace
}  // namespace quiltsim
