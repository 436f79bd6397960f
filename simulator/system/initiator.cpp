#include "simulator/system/initiator.h"

#include "simulator/system/off_chip_port.h"

namespace quiltsim {
namespace {

using sc_core::sc_time;
using sc_core::sc_time_stamp;

constexpr Bytes kLongestBurst = Protocol().burst_bytes;
/// A model with a clock of its own would keep a stuck run going for ever.
constexpr double kPatienceSeconds = 0.01;

/// What payloads point at. Only one simulation runs at a time.
unsigned char* scratch_bytes(Bytes bytes) {
  static std::deque<std::vector<unsigned char>> buffers;
  if (buffers.empty() || std::ssize(buffers.back()) < bytes)
    buffers.emplace_back(std::max(2 * bytes, kLongestBurst));
  return buffers.back().data();
}

}  // namespace

Initiator::Initiator(const sc_core::sc_module_name& name, const Protocol& protocol,
                     KernelSession& session)
    : sc_module(name), protocol_(protocol), session_(session) {
  socket.register_nb_transport_bw(this, &Initiator::backward);
  SC_THREAD(run);
  SC_METHOD(watch);
  sensitive << alarm_;
  dont_initialize();
}

void Initiator::submit(Request request) {
  const sc_time ready = request.ready = std::max(request.ready, sc_time_stamp());
  queue_.emplace(ready, std::move(request));
  queued_.notify(sc_core::SC_ZERO_TIME);
}

void Initiator::run() {
  session_.guard([&] {
    for (;;) {
      if (queue_.empty()) {
        sc_core::wait(queued_);
      } else if (queue_.begin()->first > sc_time_stamp()) {
        sc_core::wait(queue_.begin()->first - sc_time_stamp(), queued_);
      } else {
        current_ = std::make_shared<Pending>(Pending{std::move(queue_.begin()->second)});
        queue_.erase(queue_.begin());
        send_bursts();
      }
    }
  });
}

void Initiator::send_bursts() {
  const Request& request = current_->request;
  const Bytes burst = protocol_.burst_bytes;
  require(burst >= 1 && burst <= kLongestBurst, "a model's burst_bytes must be from 1 to {}",
          kLongestBurst);
  for (Bytes offset = 0; offset < request.bytes;) {
    const Bytes room = burst - static_cast<Bytes>((request.address + offset) % burst);
    const Bytes bytes = request.route ? request.bytes : std::min(room, request.bytes - offset);
    Payload& payload = new_payload(offset, bytes);
    protocol_.non_blocking ? send_non_blocking(payload) : send_blocking(payload);
    offset += bytes;
  }
  if (--current_->open_bursts == 0) request.done(std::max(current_->end, sc_time_stamp()));
}

Initiator::Payload& Initiator::new_payload(Bytes offset, Bytes bytes) {
  const Request& request = current_->request;
  if (unused_.empty()) {
    // A payload deletes its extensions.
    unused_.push_back(&payloads_.emplace_back(static_cast<tlm_mm_interface*>(this)));
    unused_.back()->set_extension(new IssueTime);
    if (request.route) unused_.back()->set_extension(new PacketRoute);
  }
  Payload& payload = *unused_.back();
  unused_.pop_back();
  payload.acquire();
  ++(payload.pending = current_)->open_bursts;
  payload.get_extension<IssueTime>()->time = request.ready + request.detour;
  if (request.route) *payload.get_extension<PacketRoute>() = *request.route;
  payload.set_response_status(tlm::TLM_INCOMPLETE_RESPONSE);
  payload.set_dmi_allowed(false);
  payload.set_byte_enable_ptr(nullptr);
  payload.set_command(request.command);
  payload.set_address(request.address + offset);
  payload.set_data_ptr(scratch_bytes(bytes));
  payload.set_data_length(bytes);
  payload.set_streaming_width(bytes);
  return payload;
}

void Initiator::send_blocking(Payload& payload) {
  sc_time delay = std::max({free_, payload.get_extension<IssueTime>()->time, sc_time_stamp()}) -
                  sc_time_stamp();
  socket->b_transport(payload, delay);
  finish(payload, free_ = sc_time_stamp() + delay);
}

void Initiator::send_non_blocking(Payload& payload) {
  if (const sc_time issued = payload.get_extension<IssueTime>()->time; issued > sc_time_stamp())
    sc_core::wait(issued - sc_time_stamp());
  if (unanswered_++ == 0) last_progress_ = sc_time_stamp();
  alarm_.notify(time_of(kPatienceSeconds));
  unaccepted_ = &payload;
  tlm::tlm_phase phase = tlm::BEGIN_REQ;
  sc_time delay;
  const tlm::tlm_sync_enum status = socket->nb_transport_fw(payload, phase, delay);
  // Within this class, END_RESP stands for a transaction that needs no further call.
  if (status != tlm::TLM_ACCEPTED)
    phases_.notify(payload, status == tlm::TLM_COMPLETED ? tlm::END_RESP : phase, delay);
  while (unaccepted_) sc_core::wait(accepted_);
}

tlm::tlm_sync_enum Initiator::backward(tlm::tlm_generic_payload& payload, tlm::tlm_phase& phase,
                                       sc_time& delay) {
  // The protocol lets us ignore any other phase.
  if (phase == tlm::END_REQ || phase == tlm::BEGIN_RESP) phases_.notify(payload, phase, delay);
  return tlm::TLM_ACCEPTED;
}

void Initiator::on_phase(tlm::tlm_generic_payload& payload, const tlm::tlm_phase& phase) {
  session_.guard([&] {
    last_progress_ = sc_time_stamp();
    // A response also ends its request.
    if (&payload == unaccepted_) {
      unaccepted_ = nullptr;
      accepted_.notify();
    }
    if (phase == tlm::END_REQ) return;
    if (phase == tlm::BEGIN_RESP) {
      tlm::tlm_phase end = tlm::END_RESP;
      sc_time delay;
      socket->nb_transport_fw(payload, end, delay);
    }
    --unanswered_;
    finish(static_cast<Payload&>(payload), sc_time_stamp());
  });
}

void Initiator::finish(Payload& payload, const sc_time& time) {
  require(payload.is_response_ok(), "{} was answered {}", name(), payload.get_response_string());
  const std::shared_ptr<Pending> pending = std::move(payload.pending);
  payload.release();
  pending->end = std::max(pending->end, time);
  if (--pending->open_bursts == 0) pending->request.done(pending->end);
}

void Initiator::watch() {
  if (unanswered_ == 0) return;
  const sc_time deadline = last_progress_ + time_of(kPatienceSeconds);
  if (deadline > sc_time_stamp()) return alarm_.notify(deadline - sc_time_stamp());
  session_.guard([&] {
    refuse("{} has had no answer from its model for {} simulated seconds", name(),
           kPatienceSeconds);
  });
}

void Initiator::free(tlm::tlm_generic_payload* payload) {
  payload->reset();
  unused_.push_back(static_cast<Payload*>(payload));
}

Attachment::Attachment(const std::vector<std::string>& names, KernelSession& session) {
  for (const std::string& name : names)
    sockets_.push_back(&initiators_.emplace_back(name.c_str(), protocol_, session).socket);
}

void Attachment::attach(const std::string& name, Port port, const Machine::Port& speed,
                        const OffChipModels* models) {
  if (models && models->attach) target_ = models->attach({name, port, sockets_, protocol_});
  if (target_) return;
  protocol_ = {};
  auto own = std::make_unique<OffChipPort>(name.c_str(), speed);
  for (auto* socket : sockets_) socket->bind(own->socket);
  target_ = std::move(own);
}

void Attachment::attach_fabric(const std::string& name, const Network& network,
                               const OffChipModels& models) {
  FabricSite site{name, network.networks, {}, sockets_, protocol_};
  for (Node node = 0; node < network.nodes(); ++node)
    site.positions.emplace_back(network.position_of(node).x, network.position_of(node).y);
  target_ = models.attach_fabric(site);
  require(target_ != nullptr, "attach_fabric gave no module for {}", name);
}

}  // namespace quiltsim
