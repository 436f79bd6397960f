#pragma once

#include <tlm_utils/multi_passthrough_target_socket.h>

#include <tlm>

#include "simulator/off_chip_models.h"
#include "simulator/system/clock.h"
#include "target/machine.h"

namespace quiltsim {

/// A TLM-2.0 target with latency and bandwidth, which its initiators and both directions share.
/// Latencies overlap, so transactions that are issued together pay it once. It ignores the data.
class OffChipPort : public sc_core::sc_module {
 public:
  OffChipPort(const sc_core::sc_module_name& name, const Machine::Port& port)
      : sc_module(name), port_(port) {
    socket.register_b_transport(this, &OffChipPort::transport);
  }

  tlm_utils::multi_passthrough_target_socket<OffChipPort> socket{"socket"};

 private:
  void transport(int /*initiator*/, tlm::tlm_generic_payload& payload, sc_core::sc_time& delay) {
    const sc_core::sc_time& now = sc_core::sc_time_stamp();
    const sc_core::sc_time& issued = payload.get_extension<IssueTime>()->time;
    const sc_core::sc_time start =
        std::max({free_, now + delay, issued + time_of(port_.latency_seconds)});
    free_ = start + time_of(payload.get_data_length() / port_.bytes_per_second);
    delay = free_ - now;
    payload.set_response_status(tlm::TLM_OK_RESPONSE);
  }

  Machine::Port port_;
  sc_core::sc_time free_;
};

}  // namespace quiltsim
