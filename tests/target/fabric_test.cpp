#include "target/fabric.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "target/error.h"
#include "target/fabric_load.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

/// The hops to each router that the tree reaches. No router may be entered twice.
std::map<int32_t, int> walk(const Network& network, int32_t sender, const MulticastTree& tree) {
  std::map<int32_t, int> hops = {{sender, 0}};
  for (const auto& [from, first_link, links] : tree.stretches) {
    for (int k = 0; k < links; ++k) {
      EXPECT_TRUE(hops.emplace(network.link_ends.at(first_link + k), hops.at(from) + k + 1).second);
    }
  }
  return hops;
}

Machine with(const Topology& topology, int64_t tiles) {
  return load_machine(
      "mk2", {fmt::format("tiles={}", tiles), fmt::format("exchange.topology={}", topology.name),
              "exchange.multicasts_rectangles=true"});
}

std::vector<int32_t> some_tiles(int64_t tiles, std::mt19937& random) {
  std::vector<int32_t> chosen(tiles);
  std::iota(chosen.begin(), chosen.end(), 0);
  std::ranges::shuffle(chosen, random);
  chosen.resize(1 + random() % tiles);
  return chosen;
}

TEST(Fabric, AMulticastReachesEachReceiverByTheRouteOfASingleMessage) {
  std::mt19937 random(1);
  for (const Topology* topology : topologies()) {
    for (int trial = 0; topology->has_links() && trial < 200; ++trial) {
      const Machine machine = with(*topology, 1 + random() % 50);
      const auto network = network_of(machine);
      const std::vector<int32_t> receivers = some_tiles(machine.tiles, random);
      const auto sender = static_cast<Node>(random() % machine.tiles);
      const int way = trial % network->networks;
      MulticastTree tree, single;
      network->route(sender, receivers, way, tree);
      const std::map<int32_t, int> hops = walk(*network, sender, tree);
      Cycles farthest = 0;
      for (const Node receiver : receivers) {
        network->route(sender, network->only(receiver), way, single);
        EXPECT_EQ(hops.at(receiver), walk(*network, sender, single).at(receiver));
        EXPECT_EQ(hops.at(receiver), single.hops);
        farthest = std::max(farthest, single.latency);
      }
      EXPECT_EQ(tree.latency, farthest);
    }
  }
}

TEST(Fabric, ATopologysMeanHopsAreThoseOfItsShortestRoutes) {
  for (const Topology* topology : topologies()) {
    const auto network = network_of(with(*topology, 144));
    double hops = 0;
    MulticastTree tree;
    for (int32_t pair = 0; pair < 144 * 144; ++pair) {
      int32_t fewest = INT32_MAX;
      for (int way = 0; way < network->networks; ++way) {
        network->route(pair / 144, network->only(pair % 144), way, tree);
        fewest = std::min(fewest, tree.hops);
      }
      hops += fewest;
    }
    EXPECT_NEAR(hops / (144 * 144) / 12, topology->mean_hops, 0.01) << topology->name;
  }
}

TEST(Fabric, RectanglesCoverEachReceiverOnce) {
  std::mt19937 random(2);
  const auto network = network_of(with(topology_named("mesh"), 30));
  for (int trial = 0; trial < 200; ++trial) {
    const std::vector<int32_t> tiles = some_tiles(30, random);
    std::vector<Node> covered;
    for (const std::vector<Node>& set : network->multicasts(tiles)) {
      const Position first = network->position_of(set.front()),
                     last = network->position_of(set.back());
      EXPECT_EQ(std::ssize(set), (last.x - first.x + 1) * (last.y - first.y + 1));
      covered.insert(covered.end(), set.begin(), set.end());
    }
    EXPECT_THAT(covered, testing::UnorderedElementsAreArray(tiles));
  }
}

TEST(Floor, PlacesTilesAndSharedPorts) {
  const auto network = network_of(load_machine("wormhole"));
  EXPECT_EQ(network->position_of(network->node_of(0)), (Position{1, 1}));
  EXPECT_EQ(network->position_of(network->node_of(44)), (Position{6, 7}));
  ASSERT_EQ(network->channels.size(), 12);
  EXPECT_EQ(network->channels[0][0].node, network->channels[1][2].node);
}

TEST(Floor, ABadOneIsRefusedByItsKey) {
  for (const auto& [setting, cause] : {std::pair{"tiles=81", "10 rows of 8"},
                                       {"floor.columns=4-1", "floor.columns"},
                                       {"floor.rows=1-12", "from 0 to 11"},
                                       {"floor.host=3", "not a position"},
                                       {"floor.remote=;", "floor.remote"}}) {
    const std::vector<std::string> overrides = {setting};
    EXPECT_THAT([&] { load_machine("wormhole", overrides); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(cause)));
  }
}

TEST(Passages, LetAllTilesReadAtTheFullRateOfRemoteMemory) {
  for (const char* name : {"wormhole", "blackhole"}) {
    const Machine machine = load_machine(name);
    const auto network = network_of(machine);
    Passages passages(*network, machine);
    for (const Direction direction : {Direction::Load, Direction::Store}) {
      constexpr int64_t kCell = 1 << 18;
      const OffChipCopy copy = {
          RemoteId(0), direction, {DType::U8, {machine.tiles * kCell}, {kCell}, {1}, 0, 0, kCell}};
      RemoteOrder order(copy.layout.shape, 0);
      order.note(copy);
      FabricLoad load(*network, machine);
      load.add(parcels_of(copy, &order, 1, passages, machine), Port::Remote, direction);
      const auto bytes = static_cast<double>(copy.bytes(1));
      EXPECT_LT(std::ranges::max(load.channel_bytes), 1.04 * bytes / passages.channels()) << name;
      EXPECT_LT(std::ranges::max(load.flits()),
                bytes / machine.remote.bytes_per_second * machine.clock_hz)
          << name;
    }
  }
}

}  // namespace
}  // namespace quiltsim
