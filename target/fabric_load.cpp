#include "target/fabric_load.h"

#include <numeric>

namespace quiltsim {

FabricLoad::FabricLoad(const Network& network, const Machine& machine)
    : channel_bytes(network.channels.size()),
      network_(network),
      machine_(machine),
      links_(network.link_ends.size() + 1),
      ports_(network.links_and_ports()) {}

void FabricLoad::add(Node from, std::span<const Node> to, int network, double flits) {
  network_.route(from, to, network, tree_);
  latency = std::max(latency, tree_.latency);
  for (const Stretch& stretch : tree_.stretches) {
    links_[stretch.first_link] += flits;
    links_[stretch.first_link + stretch.links] -= flits;
  }
  ports_[network_.send_port(from, network)] += flits;
  for (const Node node : to) ports_[network_.receive_port(node, network)] += flits;
}

void FabricLoad::add(const Sends& sends, double times) {
  std::vector<double> flits;
  for (const Cargo& cargo : sends.cargoes)
    flits.push_back(times * static_cast<double>(flits_of(cargo, machine_)));
  for (const auto& [from, set, cargo, network] : sends.list)
    add(from, sends.sets[set], network, flits[cargo]);
}

void FabricLoad::add(std::span<const Parcel> parcels, Port port, Direction direction,
                     double times) {
  for (const Parcel& parcel : parcels) {
    const auto [gateway, network, channel] = parcel.passage;
    const Node tile = network_.node_of(parcel.tile);
    const auto [from, to] =
        direction == Direction::Load ? std::pair(gateway, tile) : std::pair(tile, gateway);
    add(from, network_.only(to), network,
        times * static_cast<double>(flits_of(parcel.cargo, machine_)));
    if (port == Port::Remote)
      channel_bytes[channel] += times * static_cast<double>(parcel.memory_bytes);
  }
}

std::vector<double> FabricLoad::flits() const {
  std::vector<double> all = ports_;
  std::partial_sum(links_.begin(), links_.end() - 1, all.begin());
  return all;
}

}  // namespace quiltsim
