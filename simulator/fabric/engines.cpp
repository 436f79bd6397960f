#include "simulator/fabric/engines.h"

#include <utility>

namespace quiltsim {

using enum Transaction::Kind;

Engines::Engines(const Network& network, const Machine& machine, Agenda& agenda, Carrier& carrier,
                 Channels& channels)
    : network(network),
      machine(machine),
      agenda(agenda),
      carrier_(carrier),
      channels_(channels),
      engines_(static_cast<size_t>(network.nodes()) * network.networks) {
  carrier.recipient = this;
}

void Engines::forget_peers() {
  for (Engine& engine : engines_) engine.last_peers = nullptr;
}

Engines::Errand& Engines::new_errand() {
  if (unused_.empty()) {
    const auto number = static_cast<int32_t>(errands_.size());
    errands_.emplace_back().number = number;
    return errands_.back();
  }
  Errand& errand = *unused_.back();
  unused_.pop_back();
  return errand;
}

void Engines::load(Errand& errand, bool with_data, double share) const {
  errand.bytes = with_data ? errand.cargo.bytes : 0;
  errand.feed_cycles = errand.flits = with_data ? flits_of(errand.cargo, machine) : 1;
  if (share == 1 || network.is_gateway(errand.from)) return;
  const double rate = share * static_cast<double>(machine.exchange.bytes_per_cycle);
  errand.feed_cycles =
      std::max<Cycles>(errand.flits, std::ceil(static_cast<double>(errand.bytes) / rate));
}

void Engines::issue(const Transaction& transaction, Cycles earliest) {
  const auto& [kind, issuer, peers, way, cargo, memory, client, subject] = transaction;
  const Machine::Exchange& exchange = machine.exchange;
  Engine& engine = engines_[issuer * network.networks + way];
  engine.free = std::max(engine.free, earliest);
  const Node* const last = kind == Read ? nullptr : std::exchange(engine.last_peers, peers.data());
  if (last && last != peers.data()) engine.free += exchange.retarget_cycles;
  const int64_t packets = packets_of(cargo, machine);
  for (int64_t k = 0; k < packets; ++k) {
    Errand& errand = new_errand();
    errand.cargo = cargo;
    errand.memory = memory;
    if (packets > 1) {
      const Bytes done = k * exchange.packet_bytes;
      const Bytes bytes = std::min(exchange.packet_bytes, cargo.bytes - done);
      const auto part = [&](int64_t all) {
        const auto scaled = [&](Bytes upto) { return __int128_t{all} * upto / cargo.bytes; };
        return std::max<int64_t>(1, static_cast<int64_t>(scaled(done + bytes) - scaled(done)));
      };
      errand.cargo = {bytes, part(cargo.runs), part(cargo.instructions)};
      errand.memory = {memory.channel, memory.address + done, part(memory.bytes)};
    }
    errand.from = issuer;
    errand.to = peers;
    errand.network = way;
    errand.kind = kind;
    errand.is_last_leg = kind == Send;
    errand.is_answer = false;
    errand.client = client;
    errand.subject = subject;
    errand.reserves = exchange.reserves_multicasts && peers.size() > 1 &&
                      (kind != Send || (k == 0 && last != peers.data()));
    load(errand, kind != Read, exchange.send_share);
    // The first run sets out once it is issued, and the others are issued while it leaves.
    const Cycles each = kind == Read ? exchange.request_cycles : exchange.instruction_cycles;
    const Cycles all = each * errand.cargo.instructions;
    carrier_.send(errand, engine.free + std::max(each, all - errand.feed_cycles));
    engine.free += all;
  }
}

void Engines::arrived(Packet& packet, Cycles time) {
  auto& errand = static_cast<Errand&>(packet);
  if (errand.is_last_leg) {
    unused_.push_back(&errand);
    errand.client->completed(errand.subject, time);
  } else if (errand.memory.channel < 0) {
    answer(errand, time);
  } else {
    agenda.add(time, *this, errand.number);
  }
}

void Engines::act(int32_t number) {
  Errand& errand = errands_[number];
  channels_.access(errand.memory, errand.kind == Read ? Direction::Load : Direction::Store,
                   agenda.now(), [this, &errand](Cycles end) { answer(errand, end); });
}

void Engines::answer(Errand& errand, Cycles time) {
  errand.to = network.only(std::exchange(errand.from, errand.to.back()));
  errand.is_last_leg = errand.is_answer = true;
  errand.reserves = false;
  load(errand, errand.kind == Read, machine.exchange.reply_share);
  carrier_.send(errand, time);
}

}  // namespace quiltsim
