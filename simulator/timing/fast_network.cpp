#include <algorithm>

#include "simulator/timing/models.h"
#include "target/fabric.h"

namespace quiltsim {
namespace {

/// Every link and port serves messages in program order, and a message that must wait for one is
/// buffered in the router.
class Reservations {
 public:
  explicit Reservations(const Machine& machine)
      : machine_(machine),
        network_(machine.exchange.topology->network(machine)),
        head_(network_->routers),
        link_free_(network_->link_ends.size()),
        send_free_(machine.tiles),
        receive_free_(machine.tiles),
        finish_(machine.tiles) {}

  void send(const Transfer& transfer, int32_t sender_shift) {
    const std::vector<Cycles> holds = port_cycles(transfer, machine_);
    const std::vector<int32_t> offsets = transfer.replica_offsets();
    std::vector<std::unique_ptr<Multicast>> sets(finish_.size());
    for (const Message& message : transfer.messages) {
      std::unique_ptr<Multicast>& set = sets[message.receiver];
      if (!set) set = network_->multicast(transfer.receivers_of(message));
      const int32_t sender = message.sender + sender_shift;
      const Cycles hold = holds[message.shape];
      set->route(sender, tree_);
      head_[sender] = send_free_[sender];
      send_free_[sender] += hold;
      finish_[sender] = std::max(finish_[sender], send_free_[sender]);
      for (const Stretch& stretch : tree_.stretches) cross(stretch, hold);
      for (size_t k = 0; k < offsets.size(); ++k) {
        const int32_t tile = message.receiver + offsets[k];
        receive_free_[tile] = std::max(receive_free_[tile], head_[tile]) + hold;
        finish_[tile] = std::max(finish_[tile], receive_free_[tile] + tree_.latencies[k]);
      }
    }
  }

  TileCycles finish() && { return std::move(finish_); }

 private:
  void cross(Stretch stretch, Cycles hold) {
    Cycles* const free = &link_free_[stretch.first_link];
    const int32_t* const ends = &network_->link_ends[stretch.first_link];
    Cycles* const head = head_.data();
    Cycles time = head[stretch.from];
    for (int32_t k = 0; k < stretch.links; ++k) {
      time = std::max(time, free[k]);
      free[k] = time + hold;
      head[ends[k]] = time;
    }
  }

  const Machine& machine_;
  const std::unique_ptr<const Network> network_;
  MulticastTree tree_;
  std::vector<Cycles> head_;  ///< When the current message starts to enter each router.
  std::vector<Cycles> link_free_, send_free_, receive_free_;
  TileCycles finish_;
};

}  // namespace

TileCycles time_network(const Program& program, const ExchangeStep& step, const Machine& machine) {
  Reservations fabric(machine);
  for (const Move& move : step.moves) {
    fabric.send(program.transfers[move.transfer], move.sender_shift);
  }
  return std::move(fabric).finish();
}

}  // namespace quiltsim
