#include "compiler/lower/fabric_estimate.h"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <utility>

#include "target/fabric_load.h"

namespace quiltsim {
namespace {

/// With finite buffers, the share of a sender's time that it loses to packets in its way.
constexpr double kBlocking = 0.3;

/// The cycles for which each node's engine on each network is busy with what it issues.
class IssueLoad {
 public:
  IssueLoad(const Network& network, const Machine& machine)
      : network_(network),
        machine_(machine),
        issuing_(network.links_and_ports()),
        feeding_(issuing_) {}

  void add(const Sends& sends) {
    const Machine::Exchange& exchange = machine_.exchange;
    std::vector<int32_t> last_sets(issuing_.size(), -1);
    MulticastTree tree;
    for (const auto& [from, set, cargo, way] : sends.list) {
      const int32_t port = network_.send_port(from, way);
      add_write(port, sends.cargoes[cargo]);
      if (std::exchange(last_sets[port], set) == set) continue;
      issuing_[port] += static_cast<double>(exchange.retarget_cycles);
      if (!exchange.reserves_multicasts || sends.sets[set].size() == 1) continue;
      network_.route(from, sends.sets[set], way, tree);
      feeding_[port] += 2 * network_.hop_cycles * (tree.hops + 1);
    }
  }

  void add(std::span<const Parcel> parcels, Port port, Direction direction) {
    for (const Parcel& parcel : parcels) {
      const int32_t own = network_.send_port(network_.node_of(parcel.tile), parcel.passage.network);
      if (direction == Direction::Store) {
        add_write(own, parcel.cargo);
      } else if (port == Port::Remote) {
        issuing_[own] +=
            static_cast<double>(parcel.cargo.instructions * machine_.exchange.request_cycles);
      }
    }
  }

  double busiest() const {
    return std::max(std::ranges::max(issuing_), std::ranges::max(feeding_));
  }

 private:
  void add_write(int32_t port, const Cargo& cargo) {
    const Machine::Exchange& exchange = machine_.exchange;
    issuing_[port] += static_cast<double>(cargo.instructions * exchange.instruction_cycles);
    feeding_[port] += std::max(static_cast<double>(flits_of(cargo, machine_)),
                               static_cast<double>(cargo.bytes) / exchange.send_share /
                                   static_cast<double>(exchange.bytes_per_cycle));
  }

  const Network& network_;
  const Machine& machine_;
  std::vector<double> issuing_, feeding_;  ///< By send port.
};

}  // namespace

FabricEstimate::FabricEstimate(const Draft& draft, const Schedule& schedule, const Machine& machine)
    : draft_(draft),
      schedule_(schedule),
      machine_(machine),
      network_(sends_packets(machine) ? network_of(machine) : nullptr),
      passages_(network_ ? std::make_unique<Passages>(*network_, machine) : nullptr) {
  for (const RemoteTensor& remote : schedule.graph.execution.remotes)
    orders_.emplace_back(remote.shape, 0);
  using Key = std::vector<std::tuple<const Route*, int64_t, int64_t>>;
  std::map<Key, std::vector<const draft::Exchange*>> alike;
  for (const draft::Step& step : draft.steps) {
    if (const auto* off_chip = std::get_if<draft::OffChip>(&step.action)) {
      for (const draft::Copy& copy : off_chip->copies) {
        if (copy.port() != Port::Remote || !copy.buffer.valid() || !copy.tensor().valid()) continue;
        const OffChipCopy placed = placed_copy(copy, draft, schedule);
        orders_[std::get<RemoteId>(placed.endpoint)].note(placed);
      }
    }
    const auto* exchange = std::get_if<draft::Exchange>(&step.action);
    if (!exchange || !network_) continue;
    Key key;
    for (const draft::Move& move : exchange->moves) {
      key.emplace_back(move.route, draft.buffers[move.source].first_tile,
                       draft.buffers[move.destination].first_tile);
    }
    alike[key].push_back(exchange);
    exchanges_[exchange];
  }
  tbb::parallel_for_each(alike, [&](const auto& entry) {
    const Features features = in_packets(*entry.second[0]);
    for (const draft::Exchange* exchange : entry.second) exchanges_.at(exchange) = features;
  });
}

Features FabricEstimate::of(const draft::Exchange& exchange) const {
  return network_ ? exchanges_.at(&exchange) : rough_features(exchange, machine_);
}

Features FabricEstimate::in_packets(const draft::Exchange& exchange) const {
  Sends sends;
  for (const draft::Move& move : exchange.moves) {
    sends.add(move.route->transfer, static_cast<int32_t>(draft_.buffers[move.source].first_tile),
              static_cast<int32_t>(draft_.buffers[move.destination].first_tile), *network_,
              machine_);
  }
  FabricLoad load(*network_, machine_);
  load.add(sends);
  IssueLoad issues(*network_, machine_);
  issues.add(sends);
  const std::vector<double> flits = load.flits();
  const double ports = std::ranges::max(std::span(flits).subspan(network_->link_ends.size()));
  const double links = std::ranges::max(flits);
  const double senders = issues.busiest();
  Features features;
  features[Feature::Latency] = static_cast<double>(load.latency);
  features[Feature::MessageWords] = ports;
  features[Feature::MeshLinks] = links - ports;
  features[Feature::MessageRuns] = std::max(0.0, senders - links);
  if (machine_.exchange.buffer_bytes > 0)
    features[Feature::Contention] = kBlocking * std::min(senders, links);
  return features;
}

FabricEstimate::CopyTime FabricEstimate::of(std::span<const draft::Copy* const> copies) const {
  std::vector<OffChipCopy> placed;
  for (const draft::Copy* copy : copies) placed.push_back(placed_copy(*copy, draft_, schedule_));
  return network_ ? in_packets(placed) : on_switch(placed);
}

/// Layouts begin at the same tile unless they lie beside residents, so their times add up.
FabricEstimate::CopyTime FabricEstimate::on_switch(std::span<const OffChipCopy> copies) const {
  const int64_t replicas = schedule_.graph.execution.replicas;
  std::array<double, 2> ports{};
  Bytes remote_bytes = 0;
  for (const OffChipCopy& copy : copies) {
    const Cargo cell = cargo_of_cell(copy, order_of(copy, orders_), replicas);
    const int64_t cells = copy.layout.end_tile() - copy.layout.first_tile;
    ports[static_cast<int>(copy.direction)] +=
        static_cast<double>(std::max(flits_of(cell, machine_),
                                     cell.instructions * machine_.exchange.instruction_cycles) *
                            (copy.background ? ceil_div(cells, copy.background->tiles) : 1));
    if (port_of(copy.endpoint) == Port::Remote)
      remote_bytes += in_whole_bursts(copy.bytes(1), cell, machine_);
  }
  return {std::ranges::max(ports),
          static_cast<double>(remote_bytes) / machine_.remote.bytes_per_second * machine_.clock_hz};
}

FabricEstimate::CopyTime FabricEstimate::in_packets(std::span<const OffChipCopy> copies) const {
  FabricLoad load(*network_, machine_);
  IssueLoad issues(*network_, machine_);
  for (const OffChipCopy& copy : copies) {
    const std::vector<Parcel> parcels = parcels_of(
        copy, order_of(copy, orders_), schedule_.graph.execution.replicas, *passages_, machine_);
    load.add(parcels, port_of(copy.endpoint), copy.direction);
    issues.add(parcels, port_of(copy.endpoint), copy.direction);
  }
  const double channel_rate = machine_.remote.bytes_per_second / machine_.clock_hz /
                              static_cast<double>(passages_->channels());
  // A request goes there and its answer comes back, and the last page follows its reading.
  const double page =
      std::min(static_cast<double>(page_bytes(machine_)), std::ranges::max(load.channel_bytes));
  return {std::max(std::ranges::max(load.flits()), issues.busiest()),
          std::ranges::max(load.channel_bytes) / channel_rate,
          2 * static_cast<double>(load.latency) +
              page / static_cast<double>(machine_.exchange.bytes_per_cycle)};
}

}  // namespace quiltsim
