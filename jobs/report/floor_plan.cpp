#include "jobs/report/floor_plan.h"

#include <cmath>

#include "simulator/step_walk.h"

namespace quiltsim {
namespace {

using Json = nlohmann::ordered_json;

/// A page cannot show more links than those of this many routers.
constexpr int64_t kMostRouters = 1 << 14;

Json positions_json(const std::vector<Gateway>& gateways) {
  Json list = Json::array();
  for (const Gateway& gateway : gateways) list.push_back({gateway.position.x, gateway.position.y});
  return list;
}

bool can_show(const Network& network) {
  return !network.link_ends.empty() && network.floor.width * network.floor.height <= kMostRouters;
}

}  // namespace

Json floor_json(const Network& network, const Machine& machine, const FabricLoad& load,
                Cycles cycles) {
  if (!can_show(network)) return {};
  const auto share = [&](double busy) {
    return std::round(1e4 * busy / static_cast<double>(std::max<Cycles>(cycles, 1))) / 1e4;
  };
  const std::vector<double> flits = load.flits();
  Json tiles = Json::array(), links = Json::array(), channels = Json::array();
  for (int64_t tile = 0; tile < machine.tiles; ++tile) tiles.push_back(network.node_of(tile));
  for (size_t link = 0; link < network.link_ends.size(); ++link) {
    if (share(flits[link]) > 0)
      links.push_back({network.link_starts[link], network.link_ends[link], share(flits[link])});
  }
  const double channel_rate = machine.remote.bytes_per_second / machine.clock_hz /
                              static_cast<double>(network.channels.size());
  for (size_t k = 0; k < network.channels.size(); ++k) {
    channels.push_back({{"ports", positions_json(network.channels[k])},
                        {"share", share(load.channel_bytes[k] / channel_rate)}});
  }
  return {{"width", network.floor.width},
          {"height", network.floor.height},
          {"tiles", tiles},
          {"host", positions_json(network.host)},
          {"chip_links", positions_json(network.chip_links)},
          {"channels", channels},
          {"links", links}};
}

Json floor_json(const Program& program, const Machine& machine, Cycles cycles) {
  if (!machine.exchange.topology->has_links()) return {};
  const auto network = network_of(machine);
  if (!can_show(*network)) return {};
  std::map<const Step*, double> executions;
  for_each_executed_step(program, program.chips[0].main,
                         [&](const Step& step) { ++executions[&step]; });
  const Table<RemoteId, RemoteOrder> orders = remote_orders(program);
  Passages passages(*network, machine);
  FabricLoad load(*network, machine);
  for (const auto& [step, times] : executions) {
    if (const auto* exchange = std::get_if<ExchangeStep>(&step->action))
      load.add(sends_of(program, *exchange, *network, machine), times);
    const auto* off_chip = std::get_if<OffChipStep>(&step->action);
    if (!off_chip) continue;
    for (const OffChipCopy& copy : off_chip->copies) {
      if (!program.takes_time(copy)) continue;
      load.add(parcels_of(copy, order_of(copy, orders), program.replicas, passages, machine),
               port_of(copy.endpoint), copy.direction, times);
    }
  }
  return floor_json(*network, machine, load, cycles);
}

}  // namespace quiltsim
