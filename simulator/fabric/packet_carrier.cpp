#include "simulator/fabric/carrier.h"

namespace quiltsim {
namespace {

/// Each link serves packets in the order in which they set out, and a packet gets through when the
/// last of its links has served it. Times leave out the latency of the hops until the packet
/// arrives.
class PacketCarrier : public QueueingCarrier {
 public:
  PacketCarrier(const Network& network, const Machine& machine, Agenda& agenda)
      : QueueingCarrier(network, machine, agenda),
        free_{std::vector<Cycles>(network.links_and_ports()),
              std::vector<Cycles>(network.links_and_ports())} {}

 private:
  void inject(Packet& packet, const MulticastTree& tree) override {
    const Cycles now = agenda.now();
    const int64_t flits = packet.flits;
    Cycles* const free = free_[packet.is_answer ? 1 : 0].data();
    Cycles* const others = free_[packet.is_answer ? 0 : 1].data();
    const auto for_each_link = [&](const auto& visit) {
      network.for_each_link(packet.from, packet.to, packet.network, tree, visit);
    };
    Cycles through = now;
    for_each_link([&](int32_t link) {
      const Cycles start = std::max(free[link], now);
      // While both kinds of packet want a link, they take turns flit by flit.
      const Cycles shared = std::clamp<Cycles>(others[link] - start, 0, flits);
      others[link] += shared;
      free[link] = start + flits + shared;
      through = std::max(through, free[link]);
    });
    // A header slips in between the flits of other packets.
    if (packet.bytes == 0) through = now + flits;
    Cycles left = now + packet.feed_cycles;
    if (spare_flits && through > now + flits) {
      // Back-pressure: the tail stays in the sender, and the links behind the head stand idle
      // until other virtual channels take them over.
      left = std::max(left, through - *spare_flits * (tree.hops + 1));
      Cycles reached = now;
      for_each_link([&](int32_t link) {
        reached = std::max(reached, free[link]);
        free[link] += std::clamp<Cycles>(through - reached - *spare_flits, 0, flits);
      });
    }
    release(packet, left);
    recipient->arrived(packet, std::max(through, left) + tree.latency);
  }

  std::array<std::vector<Cycles>, 2> free_;  ///< For answers, and for the rest.
};

}  // namespace

std::unique_ptr<Carrier> packet_carrier(const Network& network, const Machine& machine,
                                        Agenda& agenda) {
  return std::make_unique<PacketCarrier>(network, machine, agenda);
}

}  // namespace quiltsim
