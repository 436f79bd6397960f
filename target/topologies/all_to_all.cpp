#include <algorithm>
#include <cmath>

#include "target/fabric.h"

namespace quiltsim {
namespace {

/// The switch has ports enough for the full rate of each way off the chip.
Floor floor_round_switch(Machine machine) {
  machine.floor = {};
  Floor floor(machine);
  const auto ports_for = [&](double bytes_per_second) {
    const double rate = static_cast<double>(machine.exchange.bytes_per_cycle) * machine.clock_hz;
    return std::vector<Position>(static_cast<size_t>(
        std::min(std::ceil(2 * bytes_per_second / rate), static_cast<double>(machine.tiles))));
  };
  floor.host = ports_for(machine.host.bytes_per_second);
  floor.links = ports_for(machine.link.between(0, 0).bytes_per_second);
  floor.channels = {ports_for(machine.remote.bytes_per_second)};
  return floor;
}

class Crossbar : public Network {
 public:
  explicit Crossbar(const Machine& machine)
      : Network(machine, floor_round_switch(machine)), switch_(machine), tiles_(machine.tiles) {}

  void route(Node sender, std::span<const Node> receivers, int /*network*/,
             MulticastTree& tree) const override {
    const auto place = [&](Node node) { return node < tiles_ ? node : 0; };
    tree.stretches.clear();
    tree.hops = 0;
    tree.latency = switch_.latency_from(place(sender)) +
                   switch_.latency_to(place(std::ranges::max(receivers)));
  }

 private:
  Switch switch_;
  int64_t tiles_;
};

std::unique_ptr<Network> make_crossbar(const Machine& machine) {
  return std::make_unique<Crossbar>(machine);
}

}  // namespace

constexpr Topology kAllToAll = {.name = "all-to-all", .network = make_crossbar};

}  // namespace quiltsim
