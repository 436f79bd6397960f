#include <algorithm>
#include <map>

#include "simulator/timing/models.h"
#include "target/fabric.h"

namespace quiltsim {
namespace {

using LegIndex = int32_t;
constexpr LegIndex kNoLeg = -1;

/// One message's passage through ports that it needs at the same time: all of them on a
/// switch, or a single port or link on a network.
struct Leg {
  struct Claim {
    int32_t tile = -1;    ///< The tile, if any, that waits for the last word,
    int32_t latency = 0;  ///< and how long that word then travels.
    LegIndex next = kNoLeg;
  };
  std::vector<Claim> claims;
  std::vector<LegIndex> downstream;  ///< These can start once this leg has.
  int obstacles = 0;                 ///< Earlier legs on its ports, and its upstream leg.

  Bytes width = 0;
  Bytes bytes = 0;
  Bytes run_bytes = 0;  ///< The shorter of the two ends' contiguous runs.
  Bytes moved = 0;
  Bytes addressed = 0;  ///< Bytes of the runs that the ports have been set up for.
  Cycles setup_left = 0;
  Cycles instructions_left = 0;  ///< They run beside the data.
};

class SteppedFabric {
 public:
  explicit SteppedFabric(const Machine& machine)
      : machine_(machine),
        switch_(machine),
        network_(machine.exchange.topology->network ? machine.exchange.topology->network(machine)
                                                    : nullptr),
        last_claims_(kPortKinds * (network_ ? network_->link_ends.size() : machine.tiles + 1),
                     {kNoLeg, 0}),
        finish_(machine.tiles) {}

  void queue(const Transfer& transfer, int32_t sender_shift) {
    const Machine::Exchange& exchange = machine_.exchange;
    const bool paired = transfer.paired && can_pair(machine_);
    for (const Message& message : transfer.messages) {
      const MessageShape& shape = transfer.shapes[message.shape];
      const Bytes bytes = shape.total_bytes();
      const Leg blank = {
          .width = exchange.bytes_per_cycle * (paired ? 2 : 1),
          .bytes = bytes,
          .run_bytes = std::min(bytes / shape.source_runs(), bytes / shape.destination_runs()),
          .instructions_left =
              exchange.instruction_cycles *
              std::max(shape.send_instructions(exchange), shape.destination_runs())};
      const int32_t sender = message.sender + sender_shift;
      const LegIndex first = add_leg(blank, kNoLeg);
      claim(first, kSend, sender, sender, 0);
      if (paired)
        claim(first, kSend, sender ^ 1, (sender ^ 1) < machine_.tiles ? sender ^ 1 : -1, 0);
      const std::vector<int32_t> receivers = transfer.receivers_of(message);
      if (network_) {
        route(blank, first, sender, receivers);
        continue;
      }
      for (const int32_t receiver : receivers) {
        claim(first, kReceive, receiver, receiver,
              switch_.latency_from(sender) + switch_.latency_to(receiver));
      }
    }
  }

  TileCycles run() && {
    for (LegIndex leg = 0; leg < std::ssize(legs_); ++leg) remove_obstacle(leg);
    std::vector<LegIndex> moving;
    for (Cycles clock = 1; !active_.empty(); ++clock) {
      moving.clear();
      moving.swap(active_);
      for (const LegIndex leg : moving) {
        if (tick(legs_[leg])) {
          release(legs_[leg], clock);
        } else {
          active_.push_back(leg);
        }
      }
    }
    return std::move(finish_);
  }

 private:
  enum PortKind : std::uint8_t { kSend, kReceive, kLink, kPortKinds };

  /// Every leg has one more obstacle, which `run` removes.
  LegIndex add_leg(const Leg& blank, LegIndex upstream) {
    const auto leg = static_cast<LegIndex>(legs_.size());
    legs_.push_back(blank);
    legs_[leg].obstacles = upstream == kNoLeg ? 1 : 2;
    if (upstream != kNoLeg) legs_[upstream].downstream.push_back(leg);
    return leg;
  }

  void claim(LegIndex leg, PortKind kind, int64_t place, int32_t tile, Cycles latency) {
    auto& [earlier, position] = last_claims_[place * kPortKinds + kind];
    if (earlier != kNoLeg) {
      legs_[earlier].claims[position].next = leg;
      ++legs_[leg].obstacles;
    }
    earlier = leg;
    position = legs_[leg].claims.size();
    legs_[leg].claims.push_back({tile, static_cast<int32_t>(latency)});
  }

  void route(const Leg& blank, LegIndex first, int32_t sender,
             const std::vector<int32_t>& receivers) {
    MulticastTree tree;
    network_->multicast(receivers)->route(sender, tree);
    std::map<int32_t, LegIndex> into = {{sender, first}};  // By router.
    for (const auto& [from, first_link, links] : tree.stretches) {
      LegIndex leg = into.at(from);
      for (int32_t link = first_link; link < first_link + links; ++link) {
        into[network_->link_ends[link]] = leg = add_leg(blank, leg);
        claim(leg, kLink, link, -1, 0);
      }
    }
    for (size_t k = 0; k < receivers.size(); ++k) {
      claim(add_leg(blank, into.at(receivers[k])), kReceive, receivers[k], receivers[k],
            tree.latencies[k]);
    }
  }

  void remove_obstacle(LegIndex leg) {
    if (--legs_[leg].obstacles > 0) return;
    active_.push_back(leg);
    for (const LegIndex next : legs_[leg].downstream) remove_obstacle(next);
  }

  /// Spends one clock on setting up a run or on moving words. True once the last word has left.
  bool tick(Leg& leg) const {
    --leg.instructions_left;
    const Bytes reach = std::min(leg.moved + leg.width, leg.bytes);
    for (; leg.addressed < reach; leg.addressed += leg.run_bytes) {
      leg.setup_left += machine_.exchange.run_cycles;
    }
    if (leg.setup_left > 0) {
      --leg.setup_left;
    } else {
      leg.moved = reach;
    }
    return leg.moved == leg.bytes && leg.instructions_left <= 0;
  }

  void release(const Leg& leg, Cycles clock) {
    for (const auto& [tile, latency, next] : leg.claims) {
      if (tile >= 0) finish_[tile] = std::max(finish_[tile], clock + latency);
      if (next != kNoLeg) remove_obstacle(next);
    }
  }

  const Machine& machine_;
  const Switch switch_;
  const std::unique_ptr<const Network> network_;  ///< Null if the switch is in use.
  std::vector<Leg> legs_;
  std::vector<std::pair<LegIndex, size_t>> last_claims_;  ///< For each port.
  std::vector<LegIndex> active_;
  TileCycles finish_;
};

}  // namespace

TileCycles step_exchange(const Program& program, const ExchangeStep& step, const Machine& machine) {
  SteppedFabric fabric(machine);
  for (const Move& move : step.moves) {
    fabric.queue(program.transfers[move.transfer], move.sender_shift);
  }
  return std::move(fabric).run();
}

}  // namespace quiltsim
