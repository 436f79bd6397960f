#include "simulator/system/off_chip_network.h"

#include <utility>

#include "target/sends.h"

namespace quiltsim {

OffChipNetwork::OffChipNetwork(const Run& run) : run_(run), program_(run.program) {
  const Machine& machine = run.machine;
  connect(Port::Host, machine.host, "host", Way::Host, 0, program_.chip_count());
  for (int64_t chip = 0; chip < program_.chip_count(); ++chip) {
    if (!program_.remotes.empty() && !run.network)
      connect(Port::Remote, machine.remote, fmt::format("remote{}", chip), Way::Remote, chip, 1);
    for (LinkId link(0); program_.links.contains(link); ++link.value) {
      const Way way = way_of(link);
      if (program_.links[link].sender != chip % std::ssize(program_.chips) ||
          initiators_.contains({chip, way}))
        continue;
      const char* side = way == Way::Ring ? "ring" : way == Way::Next ? "next" : "previous";
      connect(Port::Link, machine.link.between(chip, program_.receiver_of(link, chip)),
              fmt::format("link{}_{}", chip, side), way, chip, 1);
    }
  }
}

OffChipNetwork::Way OffChipNetwork::way_of(LinkId link) const {
  const auto& [name, sender, receiver] = program_.links[link];
  return receiver == sender ? Way::Ring : receiver > sender ? Way::Next : Way::Previous;
}

int64_t OffChipNetwork::sender_of(LinkId link, int64_t receiver) const {
  const auto& [name, from, to] = program_.links[link];
  return floor_mod(receiver - (from == to ? std::ssize(program_.chips) : to - from),
                   program_.chip_count());
}

void OffChipNetwork::connect(Port port, const Machine::Port& speed, const std::string& name,
                             Way way, int64_t first_chip, int64_t chips) {
  std::vector<std::string> names;
  for (int64_t chip = first_chip; chip < first_chip + chips; ++chip)
    names.push_back(fmt::format("chip{}_to_{}", chip, name));
  Attachment& attachment = attachments_.emplace_back(names, run_.session);
  attachment.attach(name, port, speed, run_.options.models);
  for (int64_t k = 0; k < chips; ++k) initiators_[{first_chip + k, way}] = &attachment[k];
}

Flight::Leg OffChipNetwork::port_leg(int64_t chip, Way way, Initiator::Request request) {
  return [initiator = initiators_.at({chip, way}), request](const FlightPtr& flight) mutable {
    request.done = [flight](const sc_core::sc_time& end) { flight->land(end); };
    initiator->submit(std::move(request));
  };
}

FlightPtr OffChipNetwork::start(const OffChipCopy& copy, int64_t chip, Flight::Leg on_chip,
                                sc_core::sc_event& landed) {
  const bool stores = copy.direction == Direction::Store;
  Initiator::Request request = {stores ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND, 0,
                                copy.bytes(program_.replicas)};
  const auto* link = std::get_if<LinkId>(&copy.endpoint);
  const auto [flight, is_met] =
      link ? meet(*link, copy.direction, chip) : std::pair(std::make_shared<Flight>(), true);
  flight->port = port_of(copy.endpoint);
  flight->watchers.push_back(&landed);
  flight->legs.push_back(std::move(on_chip));
  if (link && stores) {
    const auto& [name, from, to] = program_.links[*link];
    request.detour =
        time_of(run_.machine.link.hop_seconds * std::max<int64_t>(std::abs(to - from) - 1, 0));
    run_.timing.activity.add({.link_bytes = request.bytes});
    flight->legs.push_back(port_leg(chip, way_of(*link), request));
  } else if (const RemoteOrder* order = order_of(copy, run_.orders)) {
    run_.timing.activity.add({.remote_bytes = request.bytes});
    if (!run_.network) {
      request.address = order->address() + order->offset_of(copy, Shape(copy.layout.shape.size()));
      request.bytes = in_whole_bursts(request.bytes, cargo_of_cell(copy, order, 1), run_.machine);
      flight->legs.push_back(port_leg(chip, Way::Remote, request));
    }
  } else if (!link) {
    run_.timing.activity.add({.host_bytes = request.bytes});
    flight->legs.push_back(port_leg(chip, Way::Host, request));
  }
  if (!is_met) return flight;
  flight->start = sc_core::sc_time_stamp();
  flight->legs_left = flight->legs.size();
  for (const Flight::Leg& leg : std::exchange(flight->legs, {})) leg(flight);
  return flight;
}

/// Data goes from SRAM to SRAM, so it leaves only when the receiver has a place for it.
std::pair<FlightPtr, bool> OffChipNetwork::meet(LinkId link, Direction direction, int64_t chip) {
  const auto& [name, from, to] = program_.links[link];
  const bool sends = direction == Direction::Store;
  if (chip % std::ssize(program_.chips) != (sends ? from : to)) {
    throw InvalidProgram(fmt::format("invalid program: chip {} is no end of '{}'", chip, name));
  }
  Waiting& waiting = waiting_[{link, sends ? program_.receiver_of(link, chip) : chip}];
  if (waiting.flights.empty() || waiting.direction == direction) {
    waiting.direction = direction;
    return {waiting.flights.emplace_back(std::make_shared<Flight>()), false};
  }
  FlightPtr first = std::move(waiting.flights.front());
  waiting.flights.pop_front();
  return {first, true};
}

std::string OffChipNetwork::describe_meeting(const OffChipCopy& copy, int64_t chip) const {
  const auto* link = std::get_if<LinkId>(&copy.endpoint);
  if (!link) return port_of(copy.endpoint) == Port::Host ? "for the host" : "for remote memory";
  const std::string& name = program_.links[*link].name;
  return copy.direction == Direction::Store
             ? fmt::format("to send '{}' to chip {}", name, program_.receiver_of(*link, chip))
             : fmt::format("to receive '{}' from chip {}", name, sender_of(*link, chip));
}

}  // namespace quiltsim
