#include "simulator/fabric/carrier.h"

#include <cmath>

namespace quiltsim {
namespace {

/// A place in a buffer is reused only after a flit and its credit have made the hop.
std::optional<int64_t> spare_flits_of(const Network& network, const Machine& machine) {
  const Machine::Exchange& exchange = machine.exchange;
  if (exchange.buffer_bytes == 0) return {};
  return std::max<int64_t>(
      0, exchange.buffer_bytes / exchange.bytes_per_cycle - std::llround(2 * network.hop_cycles));
}

}  // namespace

QueueingCarrier::QueueingCarrier(const Network& network, const Machine& machine, Agenda& agenda)
    : network(network),
      agenda(agenda),
      spare_flits(spare_flits_of(network, machine)),
      queues_(size_t{2} * network.nodes() * network.networks) {}

int32_t QueueingCarrier::queue_of(const Packet& packet) const {
  return 2 * (packet.from * network.networks + packet.network) + (packet.bytes == 0 ? 1 : 0);
}

void QueueingCarrier::send(Packet& packet, Cycles ready) {
  queues_[queue_of(packet)].waiting.push({ready, sent_++, &packet});
  schedule(queue_of(packet));
}

void QueueingCarrier::release(const Packet& packet, Cycles time) {
  queues_[queue_of(packet)].free = time;
  schedule(queue_of(packet));
}

void QueueingCarrier::schedule(int32_t number) {
  Queue& queue = queues_[number];
  if (queue.waiting.empty()) return;
  const Cycles time = std::max({queue.free, queue.waiting.top().ready, agenda.now()});
  if (time < queue.wake) agenda.add(queue.wake = time, *this, number);
}

void QueueingCarrier::act(int32_t number) {
  Queue& queue = queues_[number];
  if (queue.wake != agenda.now()) return;  // An earlier event took this one's place.
  queue.wake = kNever;
  Packet& packet = *queue.waiting.top().packet;
  network.route(packet.from, packet.to, packet.network, tree_);
  if (packet.reserves) {
    packet.reserves = false;
    return release(packet, agenda.now() + std::llround(2 * network.hop_cycles * (tree_.hops + 1)));
  }
  queue.waiting.pop();
  queue.free = kNever;
  inject(packet, tree_);
}

}  // namespace quiltsim
