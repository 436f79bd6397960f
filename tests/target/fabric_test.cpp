#include "target/fabric.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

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

TEST(Fabric, AMulticastReachesEachReceiverByTheRouteOfASingleMessage) {
  std::mt19937 random(1);
  for (const Topology* topology : topologies()) {
    for (int trial = 0; topology->network && trial < 200; ++trial) {
      const Machine machine = load_machine("mk2", {"tiles=" + std::to_string(1 + random() % 50)});
      const auto network = topology->network(machine);
      std::vector<int32_t> receivers(machine.tiles);
      std::iota(receivers.begin(), receivers.end(), 0);
      std::ranges::shuffle(receivers, random);
      receivers.resize(1 + random() % machine.tiles);
      const auto sender = static_cast<int32_t>(random() % machine.tiles);
      MulticastTree tree, single;
      network->multicast(receivers)->route(sender, tree);
      const std::map<int32_t, int> hops = walk(*network, sender, tree);
      for (size_t k = 0; k < receivers.size(); ++k) {
        network->multicast({&receivers[k], 1})->route(sender, single);
        EXPECT_EQ(hops.at(receivers[k]), walk(*network, sender, single).at(receivers[k]));
        EXPECT_EQ(tree.latencies[k], single.latencies[0]);
      }
    }
  }
}

TEST(Fabric, ATopologysMeanHopsAreThoseOfItsRoutes) {
  const Machine machine = load_machine("mk2", {"tiles=144"});
  for (const Topology* topology : topologies()) {
    if (!topology->network) continue;
    const auto network = topology->network(machine);
    double hops = 0;
    MulticastTree tree;
    for (int32_t to = 0; to < machine.tiles; ++to) {
      for (int32_t from = 0; from < machine.tiles; ++from) {
        network->multicast({&to, 1})->route(from, tree);
        for (const Stretch& stretch : tree.stretches) hops += stretch.links;
      }
    }
    EXPECT_NEAR(hops / (144 * 144) / 12, topology->mean_hops, 0.01) << topology->name;
  }
}

}  // namespace
}  // namespace quiltsim
