#include <algorithm>
#include <map>

#include "simulator/timing/floorplan.h"
#include "simulator/timing/models.h"

namespace quiltsim {
namespace {

using LegIndex = int32_t;
constexpr LegIndex kNoLeg = -1;

/// One message's passage through ports that it needs at the same time: all of them on the
/// all-to-all exchange, or a single port or link on the mesh.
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
};

class SteppedFabric {
 public:
  explicit SteppedFabric(const Machine& machine)
      : machine_(machine),
        floorplan_(machine),
        last_claims_(kPortKinds * (floorplan_.width() * floorplan_.height() + 1), {kNoLeg, 0}),
        finish_(machine.tiles) {}

  void queue(const Transfer& transfer, int32_t sender_shift) {
    const bool mesh = machine_.exchange.topology == Topology::Mesh;
    const bool paired = transfer.paired && machine_.exchange.paired && !mesh;
    const std::vector<int32_t> offsets = transfer.replica_offsets();
    for (const Message& message : transfer.messages) {
      const MessageShape& shape = transfer.shapes[message.shape];
      const Bytes bytes = shape.total_bytes();
      const Leg blank = {
          .width = machine_.exchange.bytes_per_cycle * (paired ? 2 : 1),
          .bytes = bytes,
          .run_bytes = std::min(bytes / shape.source_runs(), bytes / shape.destination_runs())};
      const int32_t sender = message.sender + sender_shift;
      const LegIndex first = add_leg(blank, kNoLeg);
      claim(first, kSend, sender, sender, 0);
      if (paired)
        claim(first, kSend, sender ^ 1, (sender ^ 1) < machine_.tiles ? sender ^ 1 : -1, 0);
      std::map<int64_t, LegIndex> tree = {{sender, first}};
      for (const int32_t offset : offsets) {
        const int32_t receiver = message.receiver + offset;
        if (mesh) {
          route(blank, tree, sender, receiver);
        } else {
          claim(first, kReceive, receiver, receiver,
                floorplan_.to_switch(sender) + floorplan_.from_switch(receiver));
        }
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
  enum PortKind : std::uint8_t { kSend, kReceive, kEast, kWest, kSouth, kNorth, kPortKinds };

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

  /// Walks to the receiver's column and then to its row. `tree` holds the leg into each router
  /// that the message already reaches.
  void route(const Leg& blank, std::map<int64_t, LegIndex>& tree, int64_t at, int32_t receiver) {
    const int64_t width = floorplan_.width();
    int64_t hops = 0;
    for (; at != receiver; ++hops) {
      const auto [heading, step] = at % width < receiver % width   ? std::pair(kEast, int64_t{1})
                                   : at % width > receiver % width ? std::pair(kWest, int64_t{-1})
                                   : at < receiver                 ? std::pair(kSouth, width)
                                                                   : std::pair(kNorth, -width);
      if (!tree.contains(at + step)) {
        const LegIndex leg = add_leg(blank, tree[at]);
        claim(leg, heading, at, -1, 0);
        tree[at + step] = leg;
      }
      at += step;
    }
    claim(add_leg(blank, tree[at]), kReceive, at, receiver, floorplan_.mesh_latency(hops));
  }

  void remove_obstacle(LegIndex leg) {
    if (--legs_[leg].obstacles > 0) return;
    active_.push_back(leg);
    for (const LegIndex next : legs_[leg].downstream) remove_obstacle(next);
  }

  /// Spends one clock on setting up a run or on moving words. True once the last word has left.
  bool tick(Leg& leg) const {
    const Bytes reach = std::min(leg.moved + leg.width, leg.bytes);
    for (; leg.addressed < reach; leg.addressed += leg.run_bytes) {
      leg.setup_left += machine_.exchange.run_cycles;
    }
    if (leg.setup_left > 0) {
      --leg.setup_left;
    } else {
      leg.moved = reach;
    }
    return leg.moved == leg.bytes;
  }

  void release(const Leg& leg, Cycles clock) {
    for (const auto& [tile, latency, next] : leg.claims) {
      if (tile >= 0) finish_[tile] = std::max(finish_[tile], clock + latency);
      if (next != kNoLeg) remove_obstacle(next);
    }
  }

  const Machine& machine_;
  const Floorplan floorplan_;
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
