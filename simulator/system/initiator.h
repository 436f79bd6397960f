#pragma once

#include <tlm_utils/peq_with_cb_and_phase.h>
#include <tlm_utils/simple_initiator_socket.h>

#include <deque>
#include <map>

#include "simulator/off_chip_models.h"
#include "simulator/system/kernel_session.h"
#include "target/fabric.h"

namespace quiltsim {

/// Sends requests through one socket by TLM-2.0's base protocol, in order of readiness and in
/// bursts. It has its own thread, so that a target that waits does not stop the chip.
class Initiator : public sc_core::sc_module, private tlm::tlm_mm_interface {
 public:
  struct Request {
    tlm::tlm_command command = tlm::TLM_READ_COMMAND;
    std::uint64_t address = 0;
    Bytes bytes = 0;
    sc_core::sc_time ready;
    sc_core::sc_time detour;  ///< Before it reaches the target.
    std::optional<PacketRoute> route;
    std::function<void(const sc_core::sc_time&)> done;  ///< With a time that may lie in the future.
  };

  SC_HAS_PROCESS(Initiator);
  /// `protocol` may change until the simulation starts.
  Initiator(const sc_core::sc_module_name& name, const Protocol& protocol, KernelSession& session);

  void submit(Request request);

  tlm_utils::simple_initiator_socket<Initiator> socket{"socket"};

 private:
  struct Pending {
    Request request;
    int64_t open_bursts = 1;  ///< With one more until the last has been sent.
    sc_core::sc_time end;
  };
  struct Payload : tlm::tlm_generic_payload {
    using tlm_generic_payload::tlm_generic_payload;
    std::shared_ptr<Pending> pending;
  };

  void run();
  void send_bursts();
  Payload& new_payload(Bytes offset, Bytes bytes);
  void send_blocking(Payload& payload);
  void send_non_blocking(Payload& payload);
  tlm::tlm_sync_enum backward(tlm::tlm_generic_payload& payload, tlm::tlm_phase& phase,
                              sc_core::sc_time& delay);
  void on_phase(tlm::tlm_generic_payload& payload, const tlm::tlm_phase& phase);
  void finish(Payload& payload, const sc_core::sc_time& time);
  void watch();
  void free(tlm::tlm_generic_payload* payload) override;

  const Protocol& protocol_;
  KernelSession& session_;
  std::multimap<sc_core::sc_time, Request> queue_;
  std::shared_ptr<Pending> current_;
  std::deque<Payload> payloads_;
  std::vector<Payload*> unused_;
  tlm_utils::peq_with_cb_and_phase<Initiator> phases_{this, &Initiator::on_phase};
  const Payload* unaccepted_ = nullptr;
  int64_t unanswered_ = 0;
  sc_core::sc_time free_, last_progress_;
  sc_core::sc_event queued_, accepted_, alarm_;
};

/// Initiators that lead to one target, which is the user's or else the built-in one.
class Attachment {
 public:
  Attachment(const std::vector<std::string>& names, KernelSession& session);

  void attach(const std::string& name, Port port, const Machine::Port& speed,
              const OffChipModels* models);
  void attach_fabric(const std::string& name, const Network& network, const OffChipModels& models);
  Initiator& operator[](size_t k) { return initiators_[k]; }

 private:
  Protocol protocol_;
  std::deque<Initiator> initiators_;
  std::vector<tlm::tlm_initiator_socket<>*> sockets_;
  std::unique_ptr<sc_core::sc_module> target_;
};

}  // namespace quiltsim
