#pragma once

#include <memory>

#include "target/floor.h"

namespace quiltsim {

/// Something that sends and receives: the tile at a router, under that router's number, or a
/// Gateway, under a later one. It has a port each way on each network.
using Node = int32_t;

/// Where the host, another chip or remote memory joins the fabric.
struct Gateway {
  Node node = 0;
  Position position;
};

/// Links that a packet crosses one after another. Their numbers are consecutive.
struct Stretch {
  int32_t from = 0;  ///< The router where it begins.
  int32_t first_link = 0;
  int32_t links = 0;
};

/// How one packet reaches its receivers. From tile 0 to tiles 2 and 5 of a mesh that is three
/// wide, it is a stretch of two links from router 0, then one of one link from router 2.
struct MulticastTree {
  /// Each begins at the sender, or at a router that an earlier one passes.
  std::vector<Stretch> stretches;
  int32_t hops = 0;    ///< To the farthest receiver,
  Cycles latency = 0;  ///< and how long that takes with nothing in the way.
};

/// Routers and one-way links, with the nodes that they join.
class Network {
 public:
  virtual ~Network() = default;
  virtual void route(Node sender, std::span<const Node> receivers, int network,
                     MulticastTree& tree) const = 0;

  Node node_of(int64_t tile) const { return tile_nodes_[tile]; }
  int32_t tile_at(Node node) const { return node_tiles_[node]; }
  bool is_gateway(Node node) const { return node >= floor.width * floor.height; }
  /// A list of one receiver, which lasts as long as the network.
  std::span<const Node> only(Node node) const { return {&nodes_[node], 1}; }
  Position position_of(Node node) const { return positions_[node]; }
  /// The sets that one packet each can reach, and that together are these tiles.
  std::vector<std::vector<Node>> multicasts(std::span<const int32_t> tiles) const;

  /// Ports are numbered after the links, so that one table can hold a figure for each.
  int32_t send_port(Node node, int network) const {
    return static_cast<int32_t>(link_ends.size()) + 2 * (node * networks + network);
  }
  int32_t receive_port(Node node, int network) const { return send_port(node, network) + 1; }
  int32_t links_and_ports() const { return send_port(nodes(), 0); }
  Node nodes() const { return static_cast<Node>(nodes_.size()); }

  /// Visits the ports and links that a packet takes, from its sender's port on.
  template <typename Visit>
  void for_each_link(Node sender, std::span<const Node> receivers, int network,
                     const MulticastTree& tree, Visit visit) const {
    visit(send_port(sender, network));
    for (const Stretch& stretch : tree.stretches) {
      for (int32_t k = 0; k < stretch.links; ++k) visit(stretch.first_link + k);
    }
    for (const Node receiver : receivers) visit(receive_port(receiver, network));
  }

  const Floor floor;
  const int networks;
  std::vector<int32_t> link_starts, link_ends;  ///< The routers that each link joins.
  double hop_cycles = 0;
  std::vector<Gateway> host, chip_links;
  /// For each channel of remote memory. Channels that have a port in one place share its gateway.
  std::vector<std::vector<Gateway>> channels;

 protected:
  Network(const Machine& machine, Floor its_floor);

 private:
  std::vector<Gateway> gateways_at(const std::vector<Position>& ports, Node first);

  bool only_rectangles_;
  std::vector<Node> nodes_, tile_nodes_;
  std::vector<int32_t> node_tiles_;
  std::vector<Position> positions_;
};

/// A fabric with no links to share. Data goes from its sender to a central switch, and from there
/// to each receiver. Tiles are numbered outwards from the switch.
class Switch {
 public:
  explicit Switch(const Machine& machine)
      : tiles_(machine.tiles),
        nearest_(machine.exchange.min_latency_cycles),
        spread_(machine.exchange.max_latency_cycles - nearest_) {}

  Cycles latency_from(int64_t sender) const { return nearest_ + outwards(sender, spread_ / 2); }
  Cycles latency_to(int64_t receiver) const { return outwards(receiver, spread_ - spread_ / 2); }

 private:
  Cycles outwards(int64_t tile, Cycles farthest) const {
    return tile == 0 ? 0 : farthest * tile / (tiles_ - 1);
  }

  int64_t tiles_;
  Cycles nearest_;
  Cycles spread_;
};

/// One way to join a chip's tiles. Timing reads its routes; the plan search and energy, its
/// figures.
struct Topology {
  std::string_view name;
  std::unique_ptr<Network> (*network)(const Machine&) = nullptr;
  int networks = 1;
  /// How many links cross the middle of a row or column, in each direction. A Switch has none.
  double links_across = 0;
  /// Between two random tiles: the routers passed, and the wire in tile widths. Both are for each
  /// tile along the chip's side.
  double mean_hops = 0;
  double mean_wire = 2.0 / 3;
  double link_length = 1;  ///< In tile widths.

  bool has_links() const { return links_across > 0; }
};

/// Throws InputError for an unknown name.
const Topology& topology_named(std::string_view name);
std::span<const Topology* const> topologies();

inline std::unique_ptr<const Network> network_of(const Machine& machine) {
  return machine.exchange.topology->network(machine);
}

/// Whether data moves in packets that find their own time. Otherwise a switch carries whole
/// messages between barriers, in an order that the compiler has fixed.
inline bool sends_packets(const Machine& machine) {
  return machine.exchange.topology->has_links() || machine.exchange.overlaps;
}

/// Only a fixed order can serve a pair of tiles at twice the rate.
inline bool can_pair(const Machine& machine) {
  return machine.exchange.paired && !sends_packets(machine);
}

}  // namespace quiltsim
