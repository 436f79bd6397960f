#include "simulator/system/off_chip_network.h"

#include "simulator/simulate.h"
#include "simulator/system/off_chip_port.h"

namespace quiltsim {

OffChipNetwork::OffChipNetwork(const Program& program, const Machine& machine,
                               const OffChipModels* models, Activity& activity)
    : program_(program),
      machine_(machine),
      models_(models),
      activity_(activity),
      scratch_(CopyEngine::kTransactionBytes) {
  std::vector<Bytes> tops(program.chips.size());
  for (const RemoteTensor& remote : program.remotes) {
    remote_addresses_.push_back(tops[remote.stage]);
    tops[remote.stage] += round_up(remote.bytes(), kWordBytes);
  }
  connect(Port::Host, machine.host, "host", Way::Host, 0, program.chip_count());
  for (int64_t chip = 0; chip < program.chip_count(); ++chip) {
    if (!program.remotes.empty())
      connect(Port::Remote, machine.remote, fmt::format("remote{}", chip), Way::Remote, chip, 1);
    for (LinkId link(0); program.links.contains(link); ++link.value) {
      const Way way = way_of(link);
      if (program.links[link].sender != chip % std::ssize(program.chips) ||
          engines_.contains({chip, way}))
        continue;
      const char* side = way == Way::Ring ? "ring" : way == Way::Next ? "next" : "previous";
      connect(Port::Link, machine.link.between(chip, program.receiver_of(link, chip)),
              fmt::format("link{}_{}", chip, side), way, chip, 1);
    }
  }
}

OffChipNetwork::Way OffChipNetwork::way_of(LinkId link) const {
  const auto& [name, sender, receiver] = program_.links[link];
  return receiver == sender ? Way::Ring : receiver > sender ? Way::Next : Way::Previous;
}

void OffChipNetwork::connect(Port port, const Machine::Port& speed, const std::string& name,
                             Way way, int64_t first_chip, int64_t chips) {
  std::vector<tlm::tlm_initiator_socket<>*> initiators;
  for (int64_t chip = first_chip; chip < first_chip + chips; ++chip) {
    const std::string engine = fmt::format("chip{}_to_{}", chip, name);
    initiators.push_back(
        &engines_.try_emplace({chip, way}, engine.c_str(), scratch_.data()).first->second.socket);
  }
  if (auto own = models_ ? models_->attach({name, port, initiators}) : nullptr) {
    targets_.push_back(std::move(own));
    return;
  }
  auto target = std::make_unique<OffChipPort>(name.c_str(), speed);
  for (auto* initiator : initiators) initiator->bind(target->socket);
  targets_.push_back(std::move(target));
}

FlightPtr OffChipNetwork::start(const OffChipCopy& copy, int64_t chip, sc_core::sc_event& landed) {
  auto flight = std::make_shared<Flight>();
  flight->port = port_of(copy.endpoint);
  flight->bytes = copy.bytes(program_.replicas);
  if (copy.direction == Direction::Store) flight->command = tlm::TLM_WRITE_COMMAND;
  if (const auto* link = std::get_if<LinkId>(&copy.endpoint)) {
    flight = meet(std::move(flight), *link, copy.direction, chip);
  } else if (const auto* remote = std::get_if<RemoteId>(&copy.endpoint)) {
    flight->address = remote_addresses_[*remote];
    activity_.add({.remote_bytes = flight->bytes});
    engines_.at({chip, Way::Remote}).start(flight);
  } else {
    activity_.add({.host_bytes = flight->bytes});
    engines_.at({chip, Way::Host}).start(flight);
  }
  flight->watchers.push_back(&landed);
  return flight;
}

/// Data goes from SRAM to SRAM, so it leaves only when the receiver has a place for it.
FlightPtr OffChipNetwork::meet(FlightPtr flight, LinkId link, Direction direction, int64_t chip) {
  const auto& [name, from, to] = program_.links[link];
  const bool sends = direction == Direction::Store;
  const auto stages = std::ssize(program_.chips);
  if (chip % stages != (sends ? from : to)) {
    throw InvalidProgram(fmt::format("invalid program: chip {} is no end of '{}'", chip, name));
  }
  const int64_t receiver = sends ? program_.receiver_of(link, chip) : chip;
  Waiting& waiting = waiting_[{link, receiver}];
  if (waiting.flights.empty() || waiting.direction == direction) {
    waiting.direction = direction;
    return waiting.flights.emplace_back(std::move(flight));
  }
  FlightPtr first = std::move(waiting.flights.front());
  waiting.flights.pop_front();
  first->command = tlm::TLM_WRITE_COMMAND;
  if (sends) first->bytes = flight->bytes;
  first->detour =
      time_of(machine_.link.hop_seconds * std::max<int64_t>(std::abs(to - from) - 1, 0));
  activity_.add({.link_bytes = first->bytes});
  const int64_t sender =
      floor_mod(receiver - (from == to ? stages : to - from), program_.chip_count());
  engines_.at({sender, way_of(link)}).start(first);
  return first;
}

void OffChipNetwork::rethrow() const {
  for (const auto& [place, engine] : engines_) engine.rethrow();
}

}  // namespace quiltsim
