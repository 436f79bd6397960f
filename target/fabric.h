#pragma once

#include <memory>

#include "target/machine.h"

namespace quiltsim {

/// Links that a message crosses one after another. Their numbers are consecutive.
struct Stretch {
  int32_t from = 0;  ///< The router where it begins.
  int32_t first_link = 0;
  int32_t links = 0;
};

/// How one message reaches its receivers. From tile 0 to tiles 2 and 5 of a mesh that is three
/// wide, it is a stretch of two links from router 0, then one of one link from router 2.
struct MulticastTree {
  /// Each begins at the sender, or at a router that an earlier one passes.
  std::vector<Stretch> stretches;
  std::vector<Cycles> latencies;  ///< For each receiver.
};

/// The routes from any sender to one set of receivers.
class Multicast {
 public:
  virtual ~Multicast() = default;
  virtual void route(int32_t sender, MulticastTree& tree) const = 0;
};

/// A fabric of routers and one-way links. Tile k is at router k; later routers have no tile.
class Network {
 public:
  virtual ~Network() = default;
  virtual std::unique_ptr<Multicast> multicast(std::span<const int32_t> receivers) const = 0;

  int64_t routers = 0;
  std::vector<int32_t> link_ends;  ///< The router that each link leads to.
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

/// One way to join a chip's tiles. Timing reads its routes; estimates and energy, its figures.
struct Topology {
  std::string_view name;
  /// Null for a Switch.
  std::unique_ptr<Network> (*network)(const Machine&) = nullptr;
  /// How many links cross the middle of a row or column, in each direction.
  double links_across = 1;
  /// Between two random tiles: the routers passed, and the wire in tile widths. Both are for each
  /// tile along the chip's side.
  double mean_hops = 0;
  double mean_wire = 2.0 / 3;
  double link_length = 1;  ///< In tile widths.
};

/// Throws InputError for an unknown name.
const Topology& topology_named(std::string_view name);
std::span<const Topology* const> topologies();

/// Tiles fill a square floor row by row. This is its width.
int64_t floor_width(const Machine& machine);

/// Only a switch can serve a pair of tiles at twice the rate.
inline bool can_pair(const Machine& machine) {
  return machine.exchange.paired && !machine.exchange.topology->network;
}

}  // namespace quiltsim
