#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include <deque>
#include <optional>
#include <tlm>

#include "simulator/system/clock.h"
#include "target/program.h"

namespace quiltsim {

/// One off-chip copy. Both ends of a link share it.
struct Flight {
  Port port = Port::Host;
  tlm::tlm_command command = tlm::TLM_READ_COMMAND;
  std::uint64_t address = 0;
  Bytes bytes = 0;
  sc_core::sc_time detour;  ///< For hops beyond the first.
  sc_core::sc_time start;
  std::optional<sc_core::sc_time> end;       ///< May lie in the future.
  std::vector<sc_core::sc_event*> watchers;  ///< Told when the end is known.
};
using FlightPtr = std::shared_ptr<Flight>;

/// When a transaction's copy was issued. A target that overlaps latencies counts from then, and not
/// from the end of the transaction before. Other targets may ignore it.
struct IssueTime : tlm::tlm_extension<IssueTime> {
  tlm_extension_base* clone() const override { return new IssueTime(*this); }
  void copy_from(const tlm_extension_base& other) override {
    time = static_cast<const IssueTime&>(other).time;
  }

  sc_core::sc_time time;
};

/// Issues copies in order through one socket. It has its own thread, so that a target that waits
/// does not stop the chip.
class CopyEngine : public sc_core::sc_module {
 public:
  /// Keeps the buffer that payloads point at small.
  static constexpr Bytes kTransactionBytes = 1 << 20;

  SC_HAS_PROCESS(CopyEngine);
  CopyEngine(const sc_core::sc_module_name& name, unsigned char* scratch)
      : sc_module(name), scratch_(scratch) {
    SC_THREAD(run);
  }

  void start(FlightPtr flight) {
    flight->start = sc_core::sc_time_stamp();
    queue_.push_back(std::move(flight));
    queued_.notify();
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  tlm_utils::simple_initiator_socket<CopyEngine> socket{"socket"};

 private:
  void run() {
    // The kernel would turn an exception that leaves a process into a report of its own.
    try {
      for (;; queue_.pop_front()) {
        while (queue_.empty()) sc_core::wait(queued_);
        Flight& flight = *queue_.front();
        flight.end = transport(flight);
        for (sc_core::sc_event* watcher : flight.watchers) watcher->notify();
      }
    } catch (const sc_core::sc_unwind_exception&) {
      throw;
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }

  /// Each transaction begins when the one before has ended, as its annotated delay says.
  sc_core::sc_time transport(const Flight& flight) {
    tlm::tlm_generic_payload payload;
    auto* const issued = new IssueTime;  // The payload deletes it.
    payload.set_extension(issued);
    issued->time = flight.start + flight.detour;
    for (Bytes offset = 0; offset < flight.bytes; offset += kTransactionBytes) {
      payload.set_response_status(tlm::TLM_INCOMPLETE_RESPONSE);
      payload.set_dmi_allowed(false);
      payload.set_command(flight.command);
      payload.set_address(flight.address + offset);
      payload.set_data_ptr(scratch_);
      payload.set_data_length(std::min(flight.bytes - offset, kTransactionBytes));
      payload.set_streaming_width(payload.get_data_length());
      sc_core::sc_time delay =
          std::max({free_, issued->time, sc_core::sc_time_stamp()}) - sc_core::sc_time_stamp();
      socket->b_transport(payload, delay);
      require(payload.is_response_ok(), "{} was answered {}", name(),
              payload.get_response_string());
      free_ = sc_core::sc_time_stamp() + delay;
    }
    return free_;
  }

  unsigned char* scratch_;
  sc_core::sc_time free_;
  std::deque<FlightPtr> queue_;
  sc_core::sc_event queued_;
  std::exception_ptr failure_;
};

}  // namespace quiltsim
