#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tlm>
#include <vector>

#include "target/port.h"

// This header is installed, so it stands on little else.

namespace quiltsim {

/// How initiators address a model. The model may change it while it attaches.
struct Protocol {
  /// False: `b_transport` from a thread, and an initiator's next transaction begins when its last
  /// one has ended. True: the base protocol's four phases, with many transactions under way.
  bool non_blocking = false;
  /// Transactions are at most this long, and do not cross a multiple of it.
  std::int64_t burst_bytes = 1 << 20;
};

/// A place for a TLM-2.0 target: the host link, one channel of a chip's remote memory, or one
/// direction of a chip link.
struct OffChipSite {
  std::string name;  ///< Unique, and fit for a module.
  Port port = Port::Host;
  /// To bind: one for each chip at the host link, and otherwise one.
  std::span<tlm::tlm_initiator_socket<>* const> initiators;
  Protocol& protocol;
};

/// The place for a model of one chip's fabric. Each transaction is one packet, written by its
/// sender, and ends when the packet has reached all its receivers.
struct FabricSite {
  std::string name;
  int networks = 1;
  /// Each node's x and y. A node for each router comes first, and then the ways off the chip.
  std::vector<std::pair<int, int>> positions;
  /// To bind: that of node n on network k is at n * `networks` + k.
  std::span<tlm::tlm_initiator_socket<>* const> initiators;
  Protocol& protocol;  ///< A packet is never cut into bursts.
};

/// On each transaction to a fabric, whose address is the first receiver.
struct PacketRoute : tlm::tlm_extension<PacketRoute> {
  tlm_extension_base* clone() const override { return new PacketRoute(*this); }
  void copy_from(const tlm_extension_base& other) override {
    *this = static_cast<const PacketRoute&>(other);
  }

  std::int32_t sender = 0;
  std::int32_t network = 0;
  std::span<const std::int32_t> receivers;
  std::int64_t flits = 0;
};

/// When a transaction's copy was issued. A blocking target that overlaps latencies counts from
/// then, and not from the end of the transaction before. Other targets may ignore it.
struct IssueTime : tlm::tlm_extension<IssueTime> {
  tlm_extension_base* clone() const override { return new IssueTime(*this); }
  void copy_from(const tlm_extension_base& other) override {
    time = static_cast<const IssueTime&>(other).time;
  }

  sc_core::sc_time time;
};

/// Replaces built-in components. They decide only time: the data in a payload means nothing. They
/// may have clocks and processes of their own, since the run ends when the chips have finished.
struct OffChipModels {
  /// Called during elaboration. Returns a module that it has bound, or null for the built-in one.
  std::function<std::unique_ptr<sc_core::sc_module>(const OffChipSite&)> attach;
  /// If set, it must return a module that it has bound. The machine must send packets.
  std::function<std::unique_ptr<sc_core::sc_module>(const FabricSite&)> attach_fabric;
};

}  // namespace quiltsim
