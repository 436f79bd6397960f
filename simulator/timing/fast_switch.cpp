#include <algorithm>
#include <utility>

#include "simulator/timing/models.h"
#include "target/fabric.h"

namespace quiltsim {
namespace {

class SwitchPorts {
 public:
  explicit SwitchPorts(const Machine& machine)
      : machine_(machine),
        switch_(machine),
        send_free_(round_up(machine.tiles, 2)),
        receive_free_(machine.tiles),
        arrival_(machine.tiles),
        sets_(machine.tiles) {
    for (int64_t tile = 0; tile < machine.tiles; ++tile) {
      to_switch_.push_back(switch_.latency_from(tile));
    }
  }

  /// The tiles of a receiver set are busy together, so each message touches one entry for them.
  void send(const Transfer& transfer, int32_t sender_shift) {
    const bool paired = transfer.paired && can_pair(machine_);
    const std::vector<Cycles> holds = port_cycles(transfer, machine_);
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
        arrival_[tile] = std::max(arrival_[tile], set.at_switch + switch_.latency_to(tile));
      }
    }
    open_.clear();
  }

  const Machine& machine_;
  const Switch switch_;
  std::vector<Cycles> to_switch_;
  std::vector<Cycles> send_free_;
  std::vector<Cycles> receive_free_;
  TileCycles arrival_;
  std::vector<ReceiverSet> sets_;  ///< Of the current transfer, by first tile.
  std::vector<int32_t> open_;
};

}  // namespace

std::vector<Cycles> port_cycles(const Transfer& transfer, const Machine& machine) {
  const Machine::Exchange& exchange = machine.exchange;
  const Bytes width = exchange.bytes_per_cycle * (transfer.paired && can_pair(machine) ? 2 : 1);
  std::vector<Cycles> cycles;
  for (const MessageShape& shape : transfer.shapes) {
    const int64_t runs = std::max(shape.source_runs(), shape.destination_runs());
    const int64_t instructions = std::max(shape.send_instructions(exchange), runs);
    cycles.push_back(std::max(ceil_div(shape.total_bytes(), width) + exchange.run_cycles * runs,
                              exchange.instruction_cycles * instructions));
  }
  return cycles;
}

TileCycles time_switch(const Program& program, const ExchangeStep& step, const Machine& machine) {
  SwitchPorts fabric(machine);
  for (const Move& move : step.moves) {
    fabric.send(program.transfers[move.transfer], move.sender_shift);
  }
  return std::move(fabric).finish();
}

}  // namespace quiltsim
