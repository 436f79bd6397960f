#pragma once

#include <cmath>

#include "target/machine.h"

namespace quiltsim {

/// Where tiles lie, and so how long their wires are.
class Floorplan {
 public:
  explicit Floorplan(const Machine& machine)
      : tiles_(machine.tiles),
        width_(static_cast<int64_t>(std::ceil(std::sqrt(tiles_)))),
        nearest_(machine.exchange.min_latency_cycles),
        spread_(machine.exchange.max_latency_cycles - nearest_) {}

  /// All-to-all data goes from its sender to a central switch, and from there to each receiver.
  /// Tiles are numbered outwards from the switch.
  Cycles to_switch(int64_t sender) const { return nearest_ + outwards(sender, spread_ / 2); }
  Cycles from_switch(int64_t receiver) const { return outwards(receiver, spread_ - spread_ / 2); }

  /// A mesh is filled row by row. Places beyond the last tile still have routers.
  int64_t width() const { return width_; }
  int64_t height() const { return ceil_div(tiles_, width_); }
  Cycles mesh_latency(int64_t hops) const {
    const int64_t longest = width() + height() - 2;
    return nearest_ + (hops <= 1 ? 0 : spread_ * (hops - 1) / (longest - 1));
  }

 private:
  Cycles outwards(int64_t tile, Cycles farthest) const {
    return tile == 0 ? 0 : farthest * tile / (tiles_ - 1);
  }

  int64_t tiles_;
  int64_t width_;
  Cycles nearest_;
  Cycles spread_;
};

}  // namespace quiltsim
