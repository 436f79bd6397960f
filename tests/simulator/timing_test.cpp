#include <random>

#include "simulator/hand_made.h"
#include "simulator/timing/models.h"
#include "target/fabric.h"

namespace quiltsim {
namespace {

using testing::ElementsAre;

constexpr Cycles kSync = 118;

/// Per-tile times of one transfer. Latency is 0 unless the overrides say otherwise.
TileCycles exchange_times(const Transfer& transfer,
                          const std::vector<std::string>& overrides = {}) {
  const Machine flat =
      small_machine({"exchange.min_latency_cycles=0", "exchange.max_latency_cycles=0"});
  HandMade made(with_overrides(flat, overrides));
  made.exchange(transfer);
  const Timing timing = made.time();
  TileCycles cycles;
  for (const TileUse& tile : timing.tiles[0]) cycles.push_back(tile.exchange);
  EXPECT_EQ(timing.cycles, kSync + std::ranges::max(cycles));
  return cycles;
}

/// Messages that hold a port for 10 + 2 cycles.
Transfer sending(std::vector<Message> messages) {
  return {.shapes = {{.bytes = 40}}, .messages = std::move(messages)};
}

constexpr ProductTypes kHalves = {DType::F16, DType::F16};

TEST(VertexTime, AProductOnOneTileMatchesTheMeasuredLine) {
  const Work work = {.nests = {{.entry = Entry::PlainCall},
                               {.entry = Entry::PlainPass,
                                .weight_bytes = 512,
                                .body = {.matrix = kHalves},
                                .setup = kPassSetup,
                                .trips = 48}}};
  EXPECT_EQ(time_vertex(work, load_machine("bow")), 4 * 48 + 330);
  EXPECT_EQ(step_vertex(work, load_machine("bow")), 4 * 48 + 330);
}

TEST(VertexTime, TheSlowestWorkerAndTheBusierPipelineDecide) {
  Work work = {.launches = 2,
               .nests = {{.repeats = 3,
                          .body = {.loads = 2, .stores = 1, .vector = 2},
                          .setup = 1,
                          .rows = 7,
                          .row_setup = 4,
                          .trips = 55}}};
  EXPECT_EQ(time_vertex(work, small_machine()), 250 + 3 * 6 * (1 + 8 + 10 * 3));
  work.nests[0].body.slow_slots = 5;
  EXPECT_EQ(time_vertex(work, small_machine()), 250 + 3 * 6 * (1 + 8 + 10 * 7));
  work.nests[0].body.scalar = 6;
  EXPECT_EQ(time_vertex(work, small_machine()), 250 + 3 * 6 * (1 + 8 + 10 * 9));
}

TEST(VertexTime, SteppingAgreesWhereWorkersHideThePipeline) {
  std::mt19937 random(1);
  const auto upto = [&](int64_t most) -> int64_t { return random() % (most + 1); };
  const Machine machine = small_machine();
  for (int trial = 0; trial < 300; ++trial) {
    LoopNest nest = {upto(3),          static_cast<Entry>(upto(7)),
                     upto(100),        {upto(3), upto(2), upto(4), upto(1), upto(1), upto(5)},
                     upto(5),          upto(20),
                     upto(3),          upto(50),
                     upto(1) * upto(9)};
    if (upto(2) == 0) nest.body = {.matrix = kMatrixModes[std::array{0, 1, 3}[upto(2)]].types};
    if (upto(4) == 0) nest.body = {.narrow = kMatrixModes[upto(1)].types};
    const Work work = {upto(2), {nest}};
    ASSERT_EQ(step_vertex(work, machine), time_vertex(work, machine)) << trial;
  }
}

TEST(VertexTime, SteppingShowsPipelineAndBankStalls) {
  const Work work = {
      .launches = 0,
      .nests = {{.body = {.matrix = kHalves}, .rows = 2, .row_setup = 1, .trips = 2}}};
  const Machine lone = small_machine({"tile.workers=1"});
  EXPECT_EQ(time_vertex(work, lone), 10);
  EXPECT_EQ(step_vertex(work, lone), 10 + 5);
  EXPECT_EQ(step_vertex(work, small_machine({"tile.bank_bytes=1 MiB"})), 6 * (1 + 4) + 8 * 2);
}

TEST(Exchange, PortsServeOneMessageAtATimeInEachDirection) {
  EXPECT_THAT(exchange_times(sending({{0, 1}, {1, 0}, {2, 3}})), ElementsAre(12, 12, 12, 12));
  EXPECT_THAT(exchange_times(sending({{0, 1}, {0, 2}})), ElementsAre(24, 12, 24, 0));
  EXPECT_THAT(exchange_times(sending({{1, 0}, {2, 0}})), ElementsAre(24, 12, 24, 0));
}

TEST(Exchange, ABlockedMessageHoldsUpThoseBehindIt) {
  EXPECT_THAT(exchange_times(sending({{0, 2}, {1, 2}, {1, 3}})), ElementsAre(12, 36, 24, 36));
  EXPECT_THAT(exchange_times(sending({{0, 2}, {1, 3}, {1, 2}})), ElementsAre(12, 24, 24, 12));
}

TEST(Exchange, AMulticastCostsItsSenderOnceAndPairsDoubleTheRate) {
  Transfer transfer = sending({{0, 2}});
  transfer.replicas = {{2, 1}};
  EXPECT_THAT(exchange_times(transfer), ElementsAre(12, 0, 12, 12));
  transfer.paired = true;
  EXPECT_THAT(exchange_times(transfer), ElementsAre(7, 7, 7, 7));
  EXPECT_THAT(exchange_times(transfer, {"exchange.paired=false"}), ElementsAre(12, 0, 12, 12));
}

TEST(Exchange, RunsAreChargedAtTheEndThatHasMore) {
  EXPECT_THAT(exchange_times({.shapes = {{{{5, 8, 16}}, 8}}, .messages = {{0, 1}}}),
              ElementsAre(20, 20, 0, 0));
}

TEST(Exchange, AnMk2PortTakesTheLargerOfItsWordsAndItsInstructions) {
  const std::string mk2 = "exchange.run_cycles=0";
  EXPECT_THAT(exchange_times(sending({{1, 0}, {2, 0}}), {mk2}), ElementsAre(20, 10, 20, 0));
  const Transfer scattered = {.shapes = {{{{6, 4, 16}}, 4}}, .messages = {{0, 1}}};
  EXPECT_THAT(exchange_times(scattered, {mk2}), ElementsAre(6, 6, 0, 0));
  EXPECT_THAT(exchange_times(scattered, {mk2, "exchange.bytes_per_cycle=24"}),
              ElementsAre(6, 6, 0, 0));
}

TEST(Exchange, LatencyGrowsWithPositionAndHoldsNoPort) {
  const std::vector<std::string> wires = {"exchange.min_latency_cycles=100",
                                          "exchange.max_latency_cycles=160"};
  EXPECT_THAT(exchange_times(sending({{0, 0}, {0, 0}, {3, 3}}), wires),
              ElementsAre(124, 0, 0, 172));
}

TEST(Exchange, SteppingWordByWordAgrees) {
  std::mt19937 random(2);
  const auto below = [&](int32_t limit) -> int32_t { return random() % limit; };
  Machine machine = small_machine();
  for (int trial = 0; trial < 300; ++trial) {
    machine.tiles = 12 + below(9);
    machine.exchange.bytes_per_cycle = 1 + below(9);
    machine.exchange.run_cycles = below(3);
    machine.exchange.instruction_cycles = below(4);
    machine.exchange.send_words = 1 + below(3);
    Program program;
    ExchangeStep step;
    for (int move = 0; move < 3; ++move) {
      const int32_t count = 1 + below(3);
      const bool strided = below(2) == 0;
      Transfer transfer = {{{count, strided ? 4 : 1}}, below(2) == 0};
      for (int32_t k = 0; k < 8; ++k) {
        transfer.shapes.push_back({{{1 + below(3), 8, 4 + 4 * below(3)}}, 4 + 4 * below(2)});
        transfer.messages.push_back(
            {below(machine.tiles - 1), below(4) * (strided ? 1 : count), 0, 0, k});
      }
      step.moves.push_back({program.transfers.add(transfer), below(2)});
    }
    ASSERT_EQ(time_switch(program, step, machine), step_switch(program, step, machine));
  }
}

TEST(Steps, TilesRunOnBetweenBarriersAndRowsSumToTheTotal) {
  HandMade made;
  made.copy({600, 12});
  made.copy({12, 600});
  made.exchange(sending({{0, 0}}));
  const Timing timing = made.time({.timeline_slices = kEverySpan});
  const Cycles both = timing.tiles[0][0].compute;
  EXPECT_EQ(timing.tiles[0][1].compute, both);
  EXPECT_EQ(timing.rows[RowId(0)].compute + timing.rows[RowId(1)].compute, both);
  EXPECT_LT(timing.rows[RowId(1)].compute, timing.rows[RowId(0)].compute);
  EXPECT_EQ(timing.rows[RowId(2)].sync, kSync);
  EXPECT_EQ(timing.rows[RowId(2)].exchange, 12 + 59);
  EXPECT_EQ(timing.cycles, both + kSync + 12 + 59);
  ASSERT_EQ(timing.timelines.at(0).front.slices().size(), 4);
  EXPECT_EQ(timing.timelines[0].front.slices().back().span.end, timing.cycles);
  EXPECT_EQ(timing.activity.launches, 4);
  EXPECT_EQ(timing.activity.received_bytes, 40);
}

TEST(Steps, ALongLoopWithoutBarriersKeepsEachTilesOwnTime) {
  HandMade made(small_machine({"clock_hz=1.33e9"}));
  made.copy({600, 12});
  made.copy({12, 600});
  made.copy({12, 12});
  const Cycles once = made.time().cycles;
  made.repeat(1000);
  EXPECT_EQ(made.time().cycles, 1000 * once);
}

TEST(Host, AStepPaysTheLatencyOnceAndCarriesLanePadding) {
  HandMade made(small_machine({"host.bytes_per_second=2e9", "host.latency_seconds=1 us"}));
  made.add(OffChipStep{{made.host_copy(Direction::Load, spread(99, 50), 0),
                        made.host_copy(Direction::Store, spread(50, 50), 400)}});
  made.program.chips[0].residents.push_back({"w", spread(10, 10), 800});
  const Timing timing = made.time();
  EXPECT_EQ(timing.cycles, kSync + 1000 + 600 / 2);
  EXPECT_EQ(timing.off_chip_transfers, 2);
  EXPECT_EQ(timing.off_chip_steps, 1);
  EXPECT_EQ(timing.load_cycles, 1000 + 40 / 2);
}

TEST(Host, ChipsShareItsBandwidth) {
  HandMade made(small_machine({"chips=2", "host.bytes_per_second=1e9", "host.latency_seconds=0"}));
  made.host(Direction::Load, spread(100, 100), 0);
  made.program.chips.push_back(made.program.chips[0]);
  EXPECT_EQ(made.time().cycles, kSync + 2 * 400);
}

TEST(Simulate, AMachineThatIsTooSmallIsRefused) {
  const Program program = gather_and_copy().program;
  EXPECT_THROW(simulate(program, small_machine({"tiles=3"}), {}), DoesNotFit);
  EXPECT_THROW(simulate(program, small_machine({"tile.sram_bytes=8 KiB"}), {}), DoesNotFit);
  EXPECT_EQ(simulate(program, small_machine({"tiles=9"}), {}).timing.tiles[0].size(), 9);
}

}  // namespace
}  // namespace quiltsim
