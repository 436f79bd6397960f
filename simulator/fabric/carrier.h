#pragma once

#include "simulator/fabric/agenda.h"
#include "target/fabric.h"

namespace quiltsim {

struct Packet {
  Node from = 0;
  int32_t network = 0;
  std::span<const Node> to;
  Bytes bytes = 0;  ///< Zero for a request or an acknowledgement, which is only a header.
  int64_t flits = 1;
  Cycles feed_cycles = 1;  ///< The least time in which its sender can pass it to the port.
  bool is_answer = false;  ///< Answers have virtual channels of their own.
  bool reserves = false;   ///< It waits to hear that its path is free.
};

class Recipient {
 public:
  virtual ~Recipient() = default;
  /// `time` may lie in the future.
  virtual void arrived(Packet& packet, Cycles time) = 0;
};

/// Takes packets from port to port.
class Carrier {
 public:
  virtual ~Carrier() = default;
  /// The packet must last until it has arrived.
  virtual void send(Packet& packet, Cycles ready) = 0;

  Recipient* recipient = nullptr;
};

/// A carrier whose senders each pass on one packet at a time, the one that was ready first. Headers
/// have a virtual channel of their own, and so do not wait behind data.
class QueueingCarrier : public Carrier, private Actor {
 public:
  void send(Packet& packet, Cycles ready) final;

 protected:
  QueueingCarrier(const Network& network, const Machine& machine, Agenda& agenda);

  /// The packet begins to leave now. Its queue waits for `release`.
  virtual void inject(Packet& packet, const MulticastTree& tree) = 0;
  void release(const Packet& packet, Cycles time);

  const Network& network;
  Agenda& agenda;
  /// What a router can hold of a blocked packet, beyond what is in flight. Empty for all of it.
  const std::optional<int64_t> spare_flits;

 private:
  struct Waiting {
    Cycles ready = 0;
    int64_t number = 0;
    Packet* packet = nullptr;

    bool operator<(const Waiting& other) const {
      return ready != other.ready ? ready > other.ready : number > other.number;
    }
  };
  static constexpr Cycles kNever = INT64_MAX;
  struct Queue {
    std::priority_queue<Waiting> waiting;
    Cycles free = 0;  ///< kNever while a packet is leaving, for an unknown time.
    Cycles wake = kNever;
  };

  int32_t queue_of(const Packet& packet) const;
  void schedule(int32_t queue);
  void act(int32_t queue) override;

  std::vector<Queue> queues_;
  MulticastTree tree_;
  int64_t sent_ = 0;
};

/// Reserves each link for a whole packet at once, with no event for each flit.
std::unique_ptr<Carrier> packet_carrier(const Network& network, const Machine& machine,
                                        Agenda& agenda);
/// Moves each flit from buffer to buffer, clock by clock.
std::unique_ptr<Carrier> flit_carrier(const Network& network, const Machine& machine,
                                      Agenda& agenda);

}  // namespace quiltsim
