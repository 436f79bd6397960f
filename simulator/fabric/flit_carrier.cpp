#include <list>
#include <map>

#include "simulator/fabric/carrier.h"

namespace quiltsim {
namespace {

/// A packet's use of one link or port.
struct Leg {
  int32_t link = 0;
  int32_t upstream = -1;
  int64_t passed = 0;
  int64_t passed_downstream = INT64_MAX;  ///< The fewest among the legs that follow it.
};

/// A packet on its way. It has a virtual channel of its own, so packets cannot block each other
/// for ever.
struct Worm {
  Packet* packet = nullptr;
  Cycles start = 0;
  Cycles latency = 0;     ///< Beyond the clock that each leg takes.
  std::vector<Leg> legs;  ///< Each after the one that feeds it.
};

/// In each clock a link passes one flit: of a header if one waits, or else of the oldest packet
/// that has a flit ready and room for it in the next router. Answers go first in every other clock.
class FlitCarrier : public QueueingCarrier {
 public:
  FlitCarrier(const Network& network, const Machine& machine, Agenda& agenda)
      : QueueingCarrier(network, machine, agenda), used_at_(network.links_and_ports(), -1) {}

 private:
  struct Ticker : quiltsim::Actor {
    explicit Ticker(FlitCarrier& carrier) : carrier(carrier) {}
    /// The first event of a clock queues a second, behind the packets that set out in it.
    void act(int32_t is_second) override {
      is_second ? carrier.tick() : carrier.agenda.add(carrier.agenda.now(), *this, 1);
    }
    FlitCarrier& carrier;
  };

  void inject(Packet& packet, const MulticastTree& tree) override {
    if (worms_.empty()) agenda.add(agenda.now(), ticker_, 0);
    Worm worm{&packet, agenda.now(), std::max<Cycles>(0, tree.latency - tree.hops)};
    const auto add = [&](int32_t link, int32_t upstream) {
      worm.legs.push_back({link, upstream});
      return static_cast<int32_t>(worm.legs.size()) - 1;
    };
    add(network.send_port(packet.from, packet.network), -1);
    std::map<int32_t, int32_t> into;  // By router. The sender's own has leg 0.
    for (const auto& [from, first_link, links] : tree.stretches) {
      int32_t leg = into[from];
      for (int32_t link = first_link; link < first_link + links; ++link)
        into[network.link_ends[link]] = leg = add(link, leg);
    }
    for (const Node node : packet.to) {
      add(network.receive_port(node, packet.network),
          into[network.floor.router_at(network.position_of(node))]);
    }
    worms_.insert(packet.bytes == 0 ? worms_.begin() : worms_.end(), std::move(worm));
  }

  void tick() {
    const bool answers_first = agenda.now() % 2 == 0;
    for (const bool answers : {answers_first, !answers_first}) {
      for (auto worm = worms_.begin(); worm != worms_.end();) {
        if (worm->packet->is_answer != answers || !advance(*worm)) {
          ++worm;
          continue;
        }
        recipient->arrived(*worm->packet, agenda.now() + worm->latency);
        worm = worms_.erase(worm);
      }
    }
    if (!worms_.empty()) agenda.add(agenda.now() + 1, ticker_, 0);
  }

  /// Goes from the head back, so that a flit makes one leg in a clock. True once all have arrived.
  bool advance(Worm& worm) {
    const Packet& packet = *worm.packet;
    const Cycles now = agenda.now();
    const int64_t fed =
        std::min(packet.flits, (now + 1 - worm.start) * packet.flits / packet.feed_cycles);
    bool arrived = true;
    for (auto leg = worm.legs.rbegin(); leg != worm.legs.rend(); ++leg) {
      Leg* const upstream = leg->upstream < 0 ? nullptr : &worm.legs[leg->upstream];
      const bool has_room = !spare_flits || leg->passed - *spare_flits <= leg->passed_downstream;
      if (leg->passed < (upstream ? upstream->passed : fed) && has_room &&
          used_at_[leg->link] != now) {
        used_at_[leg->link] = now;
        if (++leg->passed == packet.flits && !upstream) release(packet, now + 1);
      }
      leg->passed_downstream = INT64_MAX;
      if (upstream)
        upstream->passed_downstream = std::min(upstream->passed_downstream, leg->passed);
      arrived = arrived && leg->passed == packet.flits;
    }
    return arrived;
  }

  Ticker ticker_{*this};
  std::list<Worm> worms_;
  std::vector<Cycles> used_at_;
};

}  // namespace

std::unique_ptr<Carrier> flit_carrier(const Network& network, const Machine& machine,
                                      Agenda& agenda) {
  return std::make_unique<FlitCarrier>(network, machine, agenda);
}

}  // namespace quiltsim
