#include <algorithm>
#include <utility>

#include "simulator/timing/floorplan.h"
#include "simulator/timing/models.h"

namespace quiltsim {
namespace {

class AllToAll {
 public:
  explicit AllToAll(const Machine& machine)
      : exchange_(machine.exchange),
        floorplan_(machine),
        send_free_(round_up(machine.tiles, 2)),
        receive_free_(machine.tiles),
        arrival_(machine.tiles),
        sets_(machine.tiles) {
    for (int64_t tile = 0; tile < machine.tiles; ++tile) {
      to_switch_.push_back(floorplan_.to_switch(tile));
    }
  }

  /// The tiles of a receiver set are busy together, so each message touches one entry for them.
  void send(const Transfer& transfer, int32_t sender_shift) {
    const bool paired = transfer.paired && exchange_.paired;
    const std::vector<Cycles> holds =
        port_cycles(transfer, exchange_.bytes_per_cycle * (paired ? 2 : 1), exchange_.run_cycles);
    const std::vector<int32_t> offsets = transfer.replica_offsets();
    for (const Message& message : transfer.messages) {
      ReceiverSet& set = sets_[message.receiver];
      if (!set.open) open(message.receiver, offsets);
      const int32_t sender = message.sender + sender_shift;
      const int32_t partner = paired ? sender ^ 1 : sender;
      const Cycles start = std::max({set.free, send_free_[sender], send_free_[partner]});
      set.free = send_free_[sender] = send_free_[partner] = start + holds[message.shape];
      set.at_switch = std::max(set.at_switch, set.free + to_switch_[sender]);
    }
    close_sets(offsets);
  }

  TileCycles finish() && {
    for (size_t tile = 0; tile < arrival_.size(); ++tile) {
      arrival_[tile] = std::max(arrival_[tile], send_free_[tile]);
    }
    return std::move(arrival_);
  }

 private:
  struct ReceiverSet {
    bool open = false;
    Cycles free = 0;
    Cycles at_switch = 0;  ///< When the last of its data passes the switch.
  };

  void open(int32_t first, const std::vector<int32_t>& offsets) {
    ReceiverSet& set = sets_[first];
    set.open = true;
    for (const int32_t offset : offsets)
      set.free = std::max(set.free, receive_free_[first + offset]);
    open_.push_back(first);
  }

  void close_sets(const std::vector<int32_t>& offsets) {
    for (const int32_t first : open_) {
      const ReceiverSet set = std::exchange(sets_[first], {});
      for (const int32_t offset : offsets) {
        const int32_t tile = first + offset;
        receive_free_[tile] = set.free;
        arrival_[tile] = std::max(arrival_[tile], set.at_switch + floorplan_.from_switch(tile));
      }
    }
    open_.clear();
  }

  const Machine::Exchange& exchange_;
  const Floorplan floorplan_;
  std::vector<Cycles> to_switch_;
  std::vector<Cycles> send_free_;
  std::vector<Cycles> receive_free_;
  TileCycles arrival_;
  std::vector<ReceiverSet> sets_;  ///< Of the current transfer, by first tile.
  std::vector<int32_t> open_;
};

}  // namespace

std::vector<Cycles> port_cycles(const Transfer& transfer, Bytes bytes_per_cycle,
                                Cycles run_cycles) {
  std::vector<Cycles> cycles;
  for (const MessageShape& shape : transfer.shapes) {
    cycles.push_back(ceil_div(shape.total_bytes(), bytes_per_cycle) +
                     run_cycles * std::max(shape.source_runs(), shape.destination_runs()));
  }
  return cycles;
}

TileCycles time_all_to_all(const Program& program, const ExchangeStep& step,
                           const Machine& machine) {
  AllToAll fabric(machine);
  for (const Move& move : step.moves) {
    fabric.send(program.transfers[move.transfer], move.sender_shift);
  }
  return std::move(fabric).finish();
}

}  // namespace quiltsim
