#include "target/topologies/lattice.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// All the rows, or all the columns.
class Lines {
 public:
  /// Adds their links to `network`: each line's forward ones, then its backward ones, in the order
  /// of travel. The last of each wraps round, and is idle unless the rule takes it.
  Lines(Network& network, int64_t count, int64_t length, int64_t line_step, int64_t step,
        LineRule rule)
      : first_link_(std::ssize(network.link_ends)),
        length_(length),
        line_step_(line_step),
        step_(step) {
    for (int64_t line = 0; line < count; ++line) {
      for (int64_t k = 0; k < length; ++k) network.link_ends.push_back(router(line, k + 1));
      for (int64_t k = length; k-- > 0;) network.link_ends.push_back(router(line, k - 1));
    }
    for (int64_t distance = 1 - length; distance < length; ++distance) {
      hops_.push_back(static_cast<int32_t>(rule(distance, length)));
    }
  }

  int32_t hops(int32_t from, int32_t to) const { return hops_[to - from + length_ - 1]; }
  int32_t most_hops() const { return std::max(-std::ranges::min(hops_), std::ranges::max(hops_)); }

  void add_stretches(int64_t line, int64_t from, int64_t hops, MulticastTree& tree) const {
    if (hops == 0) return;
    const int64_t first = first_link_ + (2 * line + (hops < 0 ? 1 : 0)) * length_;
    const int64_t place = hops < 0 ? length_ - 1 - from : from;
    const int64_t before_wrap = std::min(std::abs(hops), length_ - place);
    const auto add = [&](int64_t start, int64_t link, int64_t links) {
      tree.stretches.push_back({static_cast<int32_t>(line * line_step_ + start * step_),
                                static_cast<int32_t>(link), static_cast<int32_t>(links)});
    };
    add(from, first + place, before_wrap);
    if (before_wrap < std::abs(hops)) {
      add(hops < 0 ? length_ - 1 : 0, first, std::abs(hops) - before_wrap);
    }
  }

 private:
  int32_t router(int64_t line, int64_t place) const {
    return static_cast<int32_t>(line * line_step_ + floor_mod(place, length_) * step_);
  }

  int64_t first_link_, length_, line_step_, step_;
  std::vector<int32_t> hops_;  ///< By distance.
};

struct Lattice : Network {
  Lattice(const Machine& machine, LineRule rule)
      : width(static_cast<int32_t>(floor_width(machine))),
        height(ceil_div(machine.tiles, width)),
        rows(*this, height, width, width, 1, rule),
        columns(*this, width, height, 1, width, rule) {
    routers = width * height;
    const Cycles nearest = machine.exchange.min_latency_cycles;
    const Cycles spread = machine.exchange.max_latency_cycles - nearest;
    const int64_t longest = rows.most_hops() + columns.most_hops();
    for (int64_t hops = 0; hops <= longest; ++hops) {
      latencies.push_back(nearest + (hops <= 1 ? 0 : spread * (hops - 1) / (longest - 1)));
    }
  }

  std::unique_ptr<Multicast> multicast(std::span<const int32_t> receivers) const override;

  const int32_t width;
  const int64_t height;
  const Lines rows, columns;
  std::vector<Cycles> latencies;  ///< By number of hops.
};

class LatticeMulticast : public Multicast {
 public:
  LatticeMulticast(const Lattice& lattice, std::span<const int32_t> receivers) : lattice_(lattice) {
    for (const int32_t tile : receivers) {
      places_.push_back(
          {tile % lattice.width, tile / lattice.width, static_cast<int32_t>(places_.size())});
    }
    std::ranges::sort(places_, {}, &Place::x);
  }

  void route(int32_t sender, MulticastTree& tree) const override {
    const int32_t x = sender % lattice_.width, y = sender / lattice_.width;
    tree.stretches.clear();
    tree.latencies.resize(places_.size());
    int32_t west = 0, east = 0;
    for (const Place& place : places_) {
      west = std::min(west, lattice_.rows.hops(x, place.x));
      east = std::max(east, lattice_.rows.hops(x, place.x));
    }
    for (const int32_t hops : {west, east}) lattice_.rows.add_stretches(y, x, hops, tree);
    for (auto place = places_.begin(); place != places_.end();) {
      const int32_t column = place->x;
      const int32_t across = std::abs(lattice_.rows.hops(x, column));
      int32_t north = 0, south = 0;
      for (; place != places_.end() && place->x == column; ++place) {
        const int32_t down = lattice_.columns.hops(y, place->y);
        north = std::min(north, down);
        south = std::max(south, down);
        tree.latencies[place->number] = lattice_.latencies[across + std::abs(down)];
      }
      for (const int32_t hops : {north, south})
        lattice_.columns.add_stretches(column, y, hops, tree);
    }
  }

 private:
  struct Place {
    int32_t x = 0, y = 0;
    int32_t number = 0;  ///< Among the receivers.
  };

  const Lattice& lattice_;
  std::vector<Place> places_;  ///< From left to right.
};

std::unique_ptr<Multicast> Lattice::multicast(std::span<const int32_t> receivers) const {
  return std::make_unique<LatticeMulticast>(*this, receivers);
}

}  // namespace

std::unique_ptr<Network> make_lattice(const Machine& machine, LineRule rule) {
  return std::make_unique<Lattice>(machine, rule);
}

}  // namespace quiltsim
