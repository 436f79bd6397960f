#include "target/gateways.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace quiltsim {
namespace {

/// On a larger chip, neighbours take the same passages.
constexpr int64_t kMostChoosers = 2048;
constexpr int64_t kMostShares = 8;
constexpr size_t kNearestGateways = 4;
/// Later sweeps let early choices make way for those that came after them.
constexpr int kSweeps = 4;

/// Adds equal shares of traffic, each where it raises the busiest links and channels least.
class Balancer {
 public:
  /// `channel_weight` is a link's rate over a channel's.
  Balancer(const Network& network, Direction direction, size_t channels, double channel_weight)
      : network_(network),
        direction_(direction),
        channel_weight_(channel_weight),
        links_(network.links_and_ports()),
        channels_(channels) {}

  void add(Node tile, const Passage& passage, double shares) {
    for_each_load(tile, passage, [&](double& load, double weight) { load += shares * weight; });
  }

  const Passage& best(Node tile, const std::vector<Passage>& options) {
    const auto strain = [](double load) {
      const double square = load * load;
      return square * square * square;
    };
    return *std::ranges::min_element(options, {}, [&, this](const Passage& option) {
      double added = 0;
      for_each_load(tile, option, [&](double& load, double weight) {
        added += strain(load + weight) - strain(load);
      });
      return added;
    });
  }

 private:
  template <typename Visit>
  void for_each_load(Node tile, const Passage& passage, const Visit& visit) {
    const bool loads = direction_ == Direction::Load;
    const Node from = loads ? passage.gateway : tile;
    const std::span to = network_.only(loads ? tile : passage.gateway);
    network_.route(from, to, passage.network, tree_);
    network_.for_each_link(from, to, passage.network, tree_,
                           [&](int32_t link) { visit(links_[link], 1); });
    if (channels_.size() > 1) visit(channels_[passage.channel], channel_weight_);
  }

  const Network& network_;
  Direction direction_;
  double channel_weight_;
  std::vector<double> links_, channels_;
  MulticastTree tree_;
};

/// Tiles take turns among gateways that are equally near.
void add_options(const Network& network, int64_t tile, std::vector<Gateway> gateways,
                 int32_t channel, std::vector<Passage>& options) {
  const Position own = network.position_of(network.node_of(tile));
  std::rotate(gateways.begin(), gateways.begin() + tile % std::ssize(gateways), gateways.end());
  std::ranges::stable_sort(gateways, {}, [&](const Gateway& gateway) {
    return std::pair(std::abs(gateway.position.y - own.y), std::abs(gateway.position.x - own.x));
  });
  for (size_t k = 0; k < std::min(gateways.size(), kNearestGateways); ++k) {
    for (int32_t way = 0; way < network.networks; ++way)
      options.push_back({gateways[k].node, way, channel});
  }
}

}  // namespace

std::span<const Passage> Passages::nearest(Port port, Direction direction, int64_t tile) {
  return of(port, direction, false, tile);
}

std::span<const Passage> Passages::to_channels(Direction direction, int64_t tile) {
  return of(Port::Remote, direction, true, tile);
}

std::span<const Passage> Passages::of(Port port, Direction direction, bool to_each, int64_t tile) {
  Choices& table =
      tables_[4 * static_cast<int>(port) + 2 * static_cast<int>(direction) + (to_each ? 1 : 0)];
  if (table.passages.empty()) {
    const std::span channels =
        port == Port::Remote
            ? std::span(network_.channels)
            : std::span(port == Port::Host ? &network_.host : &network_.chip_links, 1);
    const auto count = std::ssize(channels);
    table.tiles_alike = ceil_div(machine_.tiles, kMostChoosers);
    table.for_each =
        to_each ? count
                : std::min(kMostShares, std::lcm<int64_t>(count / std::gcd(count, machine_.tiles),
                                                          network_.networks));
    std::vector<std::pair<Node, std::vector<Passage>>> shares;
    for (int64_t first = 0; first < machine_.tiles; first += table.tiles_alike) {
      for (int32_t share = 0; share < table.for_each; ++share) {
        auto& options = shares.emplace_back(network_.node_of(first), 0).second;
        for (int32_t channel = 0; channel < count; ++channel) {
          if (!to_each || channel == share)
            add_options(network_, first, channels[channel], channel, options);
        }
      }
    }
    const double link_rate =
        static_cast<double>(machine_.exchange.bytes_per_cycle) * machine_.clock_hz;
    Balancer balancer(network_, direction, channels.size(),
                      link_rate * static_cast<double>(count) / machine_.remote.bytes_per_second);
    table.passages.resize(shares.size());
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      for (size_t k = 0; k < shares.size(); ++k) {
        const auto& [node, options] = shares[k];
        if (sweep > 0) balancer.add(node, table.passages[k], -1);
        balancer.add(node, table.passages[k] = balancer.best(node, options), 1);
      }
    }
  }
  return std::span(table.passages)
      .subspan(tile / table.tiles_alike * table.for_each, table.for_each);
}

}  // namespace quiltsim
