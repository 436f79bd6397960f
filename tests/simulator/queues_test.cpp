#include <gmock/gmock.h>

#include "hand_made.h"

namespace quiltsim {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Address kSent = 0, kReceived = 20000, kOther = 40000, kResult = 60000;

/// Every tile holds 4,000 bytes at kSent and at kOther. Messages have no latency.
HandMade overlapping(const std::string& topology = "mesh") {
  HandMade made(small_machine({"exchange.overlaps=true", "exchange.topology=" + topology,
                               "exchange.min_latency_cycles=0", "exchange.max_latency_cycles=0",
                               "exchange.run_cycles=0", "exchange.instruction_cycles=0"}));
  for (const Address address : {kSent, kOther}) {
    made.program.chips[0].residents.push_back(
        {"r", spread(4000, 1000), address, source_of(counting({4000}))});
  }
  return made;
}

/// Takes 1,000 cycles.
void send(HandMade& made, Ticket ticket, int32_t from, int32_t to, Address source = kSent,
          Address destination = kReceived, std::vector<Ticket> after = {}) {
  made.exchange({.shapes = {{.bytes = 4000}}, .messages = {{from, to}}}, source, destination)
      .queued = Queued{ticket, std::move(after)};
}

auto fails_with(const std::string& text) { return ThrowsMessage<InvalidProgram>(HasSubstr(text)); }

TEST(Queues, AnExchangeOverlapsComputationAndATileWaitsOnlyForItsOwnData) {
  for (const char* topology : {"mesh", "all-to-all"}) {
    HandMade made = overlapping(topology);
    send(made, Ticket(0), 0, 1);
    made.copy({10, 10, 10, 10}, kOther, kResult);
    made.add(AwaitStep{{Ticket(0)}});
    const Timing timing = made.time();
    EXPECT_EQ(timing.cycles, 1000);
    EXPECT_EQ(timing.activity.syncs, 0);
    EXPECT_EQ(timing.tiles[0][1].exchange, 1000 - timing.tiles[0][1].compute);
    EXPECT_EQ(timing.tiles[0][2].exchange, 0);
  }
}

TEST(Queues, AMessageWaitsUntilItsReceiverIsReady) {
  HandMade made = overlapping();
  made.copy({0, 1000}, kOther, kResult);
  send(made, Ticket(0), 0, 1);
  made.add(AwaitStep{{Ticket(0)}});
  const Timing timing = made.time();
  EXPECT_EQ(timing.cycles, timing.tiles[0][1].compute + 1000);
}

TEST(Queues, AStepThatFollowsAnotherPassesOnItsData) {
  HandMade made = overlapping();
  send(made, Ticket(0), 0, 1);
  send(made, Ticket(1), 1, 3, kReceived, kResult, {Ticket(0)});
  made.add(AwaitStep{{Ticket(0), Ticket(1)}});
  EXPECT_EQ(made.time().cycles, 2000);
  const StreamId out = made.host(Direction::Store, spread(1000, 1000, 3), kResult);
  EXPECT_EQ(made.run().stored.at(out).at(0), counting({1000}));
}

TEST(Queues, EachMissingWaitIsCaught) {
  const auto run_with = [](const std::function<void(HandMade&)>& too_early) {
    return [too_early] {
      HandMade made = overlapping();
      send(made, Ticket(0), 0, 1);
      too_early(made);
      made.add(AwaitStep{{Ticket(0), Ticket(1)}});
      made.run();
    };
  };
  EXPECT_THAT(run_with([](HandMade& made) { made.copy({0, 8}, kReceived, kResult); }),
              fails_with("tile 1 is read with no wait"));
  EXPECT_THAT(run_with([](HandMade& made) { made.copy({8}, kOther, kSent); }),
              fails_with("tile 0 is written with no wait"));
  EXPECT_THAT(run_with([](HandMade& made) { send(made, Ticket(1), 1, 3, kReceived, kResult); }),
              fails_with("tile 1 is read with no wait"));
  EXPECT_NO_THROW(run_with([](HandMade& made) { made.copy({8, 8}, kSent, kResult); })());
}

TEST(Queues, RemoteMemoryNeedsASyncBetweenAStoreAndALoad) {
  const auto run = [](bool syncs) {
    HandMade made = overlapping();
    const RemoteId remote = made.program.remotes.add({"t", DType::F32, {4000}});
    made.add(OffChipStep{{{remote, Direction::Store, spread(4000, 1000), kSent}}}).queued = {
        Ticket(0)};
    made.add(AwaitStep{{Ticket(0)}});
    if (syncs) made.add(ExchangeStep{});
    made.add(OffChipStep{{{remote, Direction::Load, spread(4000, 2000), kResult}}}).queued = {
        Ticket(1)};
    made.add(AwaitStep{{Ticket(1)}});
    const StreamId out = made.host(Direction::Store, spread(4000, 2000), kResult);
    return made.run().stored.at(out).at(0);
  };
  EXPECT_THAT([&] { run(false); }, fails_with("'t' is read with no wait and sync"));
  EXPECT_EQ(run(true), counting({4000}));
}

TEST(Queues, ARepeatedStretchTakesWhatItWouldIfEachTripWereRun) {
  HandMade made = overlapping();
  made.add(ExchangeStep{});
  send(made, Ticket(0), 0, 3);
  send(made, Ticket(1), 1, 3, kSent, kResult);
  made.copy({500, 10}, kOther, kOther + 8192);
  made.add(AwaitStep{{Ticket(1), Ticket(0)}});
  made.repeat(7);
  // A traced run repeats nothing.
  const Timing repeated = made.time(), traced = made.time({.traced_tiles = {0}});
  EXPECT_EQ(repeated.cycles, traced.cycles);
  for (size_t tile = 0; tile < 4; ++tile) {
    EXPECT_EQ(repeated.tiles[0][tile].compute, traced.tiles[0][tile].compute);
    EXPECT_EQ(repeated.tiles[0][tile].exchange, traced.tiles[0][tile].exchange);
  }
}

TEST(Queues, AProgramMustAwaitThemAndAMachineMustHaveThem) {
  HandMade made = overlapping();
  send(made, Ticket(0), 0, 1);
  EXPECT_THAT([&] { made.time(); }, fails_with("ends during a copy"));
  EXPECT_THAT([&] { simulate(made.program, small_machine(), {}); },
              ThrowsMessage<InputError>(HasSubstr("exchange.overlaps")));
}

}  // namespace
}  // namespace quiltsim
