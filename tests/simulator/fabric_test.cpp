#include <gmock/gmock.h>

#include <random>

#include "hand_made.h"
#include "simulator/timing/models.h"
#include "simulator/traffic.h"
#include "target/fabric_load.h"

namespace quiltsim {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Ge;
using testing::Le;

/// A mesh of 4 x 4 with links of 4 bytes, no latency and no costs but the flits.
Machine mesh(std::vector<std::string> keys = {}) {
  keys.insert(keys.begin(), {"tiles=16", "exchange.topology=mesh", "exchange.min_latency_cycles=0",
                             "exchange.max_latency_cycles=0", "exchange.run_cycles=0",
                             "exchange.instruction_cycles=0", "exchange.request_cycles=0"});
  return small_machine(keys);
}

TileCycles time_of(const Transfer& transfer, const Machine& machine,
                   Fidelity fidelity = Fidelity::Fast) {
  Program program;
  const ExchangeStep step = {{{program.transfers.add(transfer)}}};
  return time_packets(program, step, *network_of(machine), machine, fidelity);
}

Transfer sending(std::vector<Message> messages, Bytes bytes = 400) {
  return {.shapes = {{.bytes = bytes}}, .messages = std::move(messages)};
}

TEST(Packets, ALinkCarriesOneFlitAClock) {
  const TileCycles shared = time_of(sending({{0, 2}, {1, 3}}), mesh());
  EXPECT_THAT(std::span(shared).first(4), ElementsAre(100, 200, 100, 200));
  const TileCycles opposed = time_of(sending({{0, 2}, {3, 1}}), mesh());
  EXPECT_THAT(std::span(opposed).first(4), ElementsAre(100, 100, 100, 100));
}

TEST(Packets, LatencyGrowsWithHopsAndATorusGoesTheShorterWay) {
  const Transfer corners = sending({{0, 15}});
  EXPECT_EQ(time_of(corners, mesh({"exchange.max_latency_cycles=50"}))[15], 150);
  EXPECT_EQ(
      time_of(corners, mesh({"exchange.max_latency_cycles=30", "exchange.topology=torus"}))[15],
      110);
}

TEST(Packets, FullBuffersHoldBackTheSendersNextPacket) {
  // Tile 1's first packet waits for the link from 1 to 2. Its second needs only the link to 5.
  const Transfer transfer = sending({{0, 2}, {1, 3}, {1, 5}});
  for (const Fidelity fidelity : {Fidelity::Fast, Fidelity::Cycle}) {
    const Cycles unbounded = time_of(transfer, mesh(), fidelity)[5];
    const Cycles bounded = time_of(transfer, mesh({"exchange.buffer_bytes=4"}), fidelity)[5];
    EXPECT_NEAR(unbounded, 200, 4);
    EXPECT_NEAR(bounded, 300, 4);
  }
}

TEST(Packets, EachHasAHeaderAndEachRunMustBeIssued) {
  EXPECT_EQ(
      time_of(sending({{0, 1}}), mesh({"exchange.packet_bytes=40", "exchange.run_cycles=1"}))[1],
      110);
  const Transfer scattered = {.shapes = {{{{10, 4, 16}}, 4}}, .messages = {{0, 1}}};
  EXPECT_EQ(time_of(scattered, mesh({"exchange.instruction_cycles=20"}))[1], 200);
}

TEST(Packets, AMulticastIsSentOnceForEachRectangle) {
  Transfer transfer = sending({{0, 1}});
  transfer.replicas = {{2, 8}};
  EXPECT_EQ(time_of(transfer, mesh())[0], 100);
  EXPECT_EQ(time_of(transfer, mesh({"exchange.multicasts_rectangles=true"}))[0], 200);
  transfer.replicas = {{2, 1}, {3, 4}};
  EXPECT_EQ(time_of(transfer, mesh({"exchange.multicasts_rectangles=true"}))[0], 100);
}

TEST(Packets, TwoNetworksCarryTwiceAsMuch) {
  Transfer transfer = sending({{0, 5}, {0, 5}});
  const Machine machine = mesh({"exchange.topology=one-way-tori"});
  EXPECT_EQ(time_of(transfer, machine)[5], 200);
  transfer.on_second_network = {false, true};
  EXPECT_EQ(time_of(transfer, machine)[5], 100);
}

TEST(Packets, ReservationsAgreeWithFlitsAndNeitherBeatsTheBusiestLink) {
  std::mt19937 random(3);
  const auto below = [&](int32_t limit) -> int32_t { return random() % limit; };
  double ratios = 0, trials = 0;
  for (const char* topology : {"mesh", "torus", "one-way-tori"}) {
    for (int trial = 0; trial < 20; ++trial, ++trials) {
      const Machine machine = mesh({fmt::format("exchange.topology={}", topology),
                                    fmt::format("exchange.buffer_bytes={}", 16 * below(2)),
                                    "exchange.packet_bytes=128", "exchange.max_latency_cycles=12"});
      const int32_t copies = 1 << below(3);
      Transfer transfer = {.replicas = {{copies, 1}}};
      for (int32_t k = 0; k < 96; ++k) {
        transfer.shapes.push_back({.bytes = Bytes{4} * (1 + below(64))});
        transfer.messages.push_back({below(16), below(16 / copies) * copies, 0, 0, k});
        transfer.on_second_network.push_back(below(2) == 0);
      }
      const auto network = network_of(machine);
      Sends sends;
      sends.add(transfer, 0, 0, *network, machine);
      FabricLoad load(*network, machine);
      load.add(sends);
      const double fast = std::ranges::max(time_of(transfer, machine));
      const double stepped = std::ranges::max(time_of(transfer, machine, Fidelity::Cycle));
      EXPECT_GE(std::min(fast, stepped), std::ranges::max(load.flits())) << topology;
      EXPECT_THAT(fast / stepped, AllOf(Ge(0.7), Le(1.6))) << topology;
      ratios += fast / stepped;
    }
  }
  EXPECT_NEAR(ratios / trials, 1, 0.15);
}

TEST(Traffic, AReadWaitsForItsChannelAndAWriteForItsAcknowledgement) {
  const Machine machine =
      mesh({"floor.remote=3,0", "remote.bytes_per_second=1e9", "remote.latency_seconds=1us",
            "exchange.min_latency_cycles=10", "exchange.max_latency_cycles=10"});
  const auto network = network_of(machine);
  const std::vector<TrafficRow> rows = {{0, true, 0, 0, {network->channels[0][0].node}, 0, 400},
                                        {5000, false, 0, 0, {1}, -1, 400}};
  EXPECT_THAT(time_traffic(rows, *network, machine, {}),
              ElementsAre(11 + 1000 + 400 + 110, 5000 + 110 + 11));
}

TEST(OffChipBytes, CrossTheTilesPortsOnEveryTopology) {
  for (const Topology* topology : topologies()) {
    HandMade made(mesh({fmt::format("exchange.topology={}", topology->name), "sync.cycles=0",
                        "remote.bytes_per_second=1e15", "remote.latency_seconds=0"}));
    made.add(OffChipStep{
        {{made.program.remotes.add({.shape = {1000}}), Direction::Load, spread(1000, 1000)}}});
    EXPECT_THAT(made.time().cycles, AllOf(Ge(1000 / topology->networks), Le(1300)))
        << topology->name;
  }
}

TEST(OffChipBytes, RemoteMemoryDoesNotTranspose) {
  const auto cycles_with_lanes = [](int lane) {
    HandMade made(small_machine({"sync.cycles=0", "remote.bytes_per_second=1e9",
                                 "remote.latency_seconds=0", "remote.burst_bytes=64"}));
    const RemoteId remote = made.program.remotes.add({.shape = {16, 16}});
    const auto layout = [](int along) {
      return Layout{DType::F32, {16, 16}, {16, 16}, {0, 0}, 0, along, 16};
    };
    made.add(OffChipStep{{{remote, Direction::Store, layout(1)}}});
    const RowId row = made.add(OffChipStep{{{remote, Direction::Load, layout(lane)}}}).row;
    return made.time().rows[row].off_chip;
  };
  EXPECT_EQ(cycles_with_lanes(1), 1024);
  EXPECT_EQ(cycles_with_lanes(0), 256 * 64);
}

}  // namespace
}  // namespace quiltsim
