#include "target/fabric.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "target/error.h"

namespace quiltsim {

extern const Topology kMesh, kTorus, kOneWayTori;

std::span<const Topology* const> topologies() {
  static constexpr const Topology* kAll[] = {&kAllToAll, &kMesh, &kTorus, &kOneWayTori};
  return kAll;
}

const Topology& topology_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Topology* topology : topologies()) {
    if (topology->name == name) return *topology;
    names.push_back(topology->name);
  }
  refuse("'{}' is not one of {}", name, fmt::join(names, ", "));
}

Network::Network(const Machine& machine, Floor its_floor)
    : floor(std::move(its_floor)),
      networks(machine.exchange.topology->networks),
      only_rectangles_(machine.exchange.multicasts_rectangles) {
  for (int32_t y = 0; y < floor.height; ++y) {
    for (int32_t x = 0; x < floor.width; ++x) positions_.push_back({x, y});
  }
  node_tiles_.assign(positions_.size(), -1);
  for (int32_t tile = 0; tile < machine.tiles; ++tile)
    node_tiles_[tile_nodes_.emplace_back(floor.router_at(floor.position_of(tile)))] = tile;
  const auto next_node = [&] { return static_cast<Node>(positions_.size()); };
  host = gateways_at(floor.host, next_node());
  chip_links = gateways_at(floor.links, next_node());
  const Node first_remote = next_node();
  for (const std::vector<Position>& ports : floor.channels)
    channels.push_back(gateways_at(ports, first_remote));
  nodes_.resize(positions_.size());
  std::iota(nodes_.begin(), nodes_.end(), 0);
}

/// Takes over those of earlier lists from node `first` on.
std::vector<Gateway> Network::gateways_at(const std::vector<Position>& ports, Node first) {
  std::vector<Gateway> gateways;
  const auto end = std::ssize(positions_);
  for (const Position position : ports) {
    auto node = std::find(positions_.begin() + first, positions_.begin() + end, position) -
                positions_.begin();
    if (node == end) {
      node = std::ssize(positions_);
      positions_.push_back(position);
    }
    gateways.push_back({static_cast<Node>(node), position});
  }
  return gateways;
}

std::vector<std::vector<Node>> Network::multicasts(std::span<const int32_t> tiles) const {
  std::vector<std::vector<Node>> sets;
  if (!only_rectangles_ || tiles.size() == 1) {
    std::vector<Node>& all = sets.emplace_back();
    for (const int32_t tile : tiles) all.push_back(node_of(tile));
    return sets;
  }
  // Each rectangle grows from the first tile that is left: along its row, then down.
  const int64_t width = floor.tiles_per_row;
  const auto [first, last] = std::ranges::minmax(tiles);
  std::vector<char> left(last + 1);
  for (const int32_t tile : tiles) left[tile] = 1;
  for (int64_t corner = first; corner <= last; ++corner) {
    if (!left[corner]) continue;
    const auto is_whole = [&](int64_t start, int64_t count) {
      return start + count <= last + 1 &&
             std::count(&left[start], left.data() + start + count, 1) == count;
    };
    int64_t count = 1;
    while ((corner + count) % width != 0 && is_whole(corner + count, 1)) ++count;
    std::vector<Node>& set = sets.emplace_back();
    for (int64_t start = corner; is_whole(start, count); start += width) {
      std::fill_n(&left[start], count, 0);
      for (int64_t k = 0; k < count; ++k) set.push_back(node_of(start + k));
    }
  }
  return sets;
}

}  // namespace quiltsim
