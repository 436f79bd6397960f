#include <algorithm>

#include "simulator/timing/models.h"
#include "target/fabric.h"

namespace quiltsim {
namespace {

using LegIndex = int32_t;
constexpr LegIndex kNoLeg = -1;

/// One message's passage through its ports, which it needs all at the same time.
struct Leg {
  struct Claim {
    int32_t tile = -1;    ///< The tile, if any, that waits for the last word,
    int32_t latency = 0;  ///< and how long that word then travels.
    LegIndex next = kNoLeg;
  };
  std::vector<Claim> claims;
  int obstacles = 1;  ///< Earlier legs on its ports, and one more until the exchange starts.

  Bytes width = 0;
  Bytes bytes = 0;
  Bytes run_bytes = 0;  ///< The shorter of the two ends' contiguous runs.
  Bytes moved = 0;
  Bytes addressed = 0;  ///< Bytes of the runs that the ports have been set up for.
  Cycles setup_left = 0;
  Cycles instructions_left = 0;  ///< They run beside the data.
};

class SteppedSwitch {
 public:
  explicit SteppedSwitch(const Machine& machine)
      : machine_(machine),
        switch_(machine),
        last_claims_(kPortKinds * (machine.tiles + 1), {kNoLeg, 0}),
        finish_(machine.tiles) {}

  void queue(const Transfer& transfer, int32_t sender_shift) {
    const Machine::Exchange& exchange = machine_.exchange;
    const bool paired = transfer.paired && can_pair(machine_);
    for (const Message& message : transfer.messages) {
      const MessageShape& shape = transfer.shapes[message.shape];
      const Bytes bytes = shape.total_bytes();
      const auto first = static_cast<LegIndex>(legs_.size());
      legs_.push_back(
          {.width = exchange.bytes_per_cycle * (paired ? 2 : 1),
           .bytes = bytes,
           .run_bytes = std::min(bytes / shape.source_runs(), bytes / shape.destination_runs()),
           .instructions_left =
               exchange.instruction_cycles *
               std::max(shape.send_instructions(exchange), shape.destination_runs())});
      const int32_t sender = message.sender + sender_shift;
      claim(first, kSend, sender, sender, 0);
      if (paired)
        claim(first, kSend, sender ^ 1, (sender ^ 1) < machine_.tiles ? sender ^ 1 : -1, 0);
      for (const int32_t receiver : transfer.receivers_of(message)) {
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
  enum PortKind : std::uint8_t { kSend, kReceive, kPortKinds };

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

  void remove_obstacle(LegIndex leg) {
    if (--legs_[leg].obstacles == 0) active_.push_back(leg);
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
  std::vector<Leg> legs_;
  std::vector<std::pair<LegIndex, size_t>> last_claims_;  ///< For each port.
  std::vector<LegIndex> active_;
  TileCycles finish_;
};

}  // namespace

TileCycles step_switch(const Program& program, const ExchangeStep& step, const Machine& machine) {
  SteppedSwitch fabric(machine);
  for (const Move& move : step.moves) {
    fabric.queue(program.transfers[move.transfer], move.sender_shift);
  }
  return std::move(fabric).run();
}

}  // namespace quiltsim
