#include <algorithm>

#include "compiler/lower/transfer.h"
#include "target/sends.h"

namespace quiltsim {

void choose_networks(Transfer& transfer, int favourite, const Network& network,
                     const Machine& machine) {
  Sends sends;
  sends.add(transfer, 0, 0, network, machine);
  std::vector<double> loads(network.links_and_ports());
  MulticastTree tree;
  const auto for_each_link = [&](std::span<const Sends::Send> message, int way, const auto& visit) {
    for (const Sends::Send& send : message) {
      const std::vector<Node>& to = sends.sets[send.set];
      const Cargo& cargo = sends.cargoes[send.cargo];
      const auto flits = static_cast<double>(flits_of(cargo, machine));
      const auto issue =
          static_cast<double>(cargo.instructions * machine.exchange.instruction_cycles);
      const int32_t port = network.send_port(send.from, way);
      network.route(send.from, to, way, tree);
      network.for_each_link(send.from, to, way, tree, [&](int32_t link) {
        visit(loads[link], link == port ? std::max(flits, issue) : flits);
      });
    }
  };
  const size_t receivers = transfer.replica_offsets().size();
  std::vector<bool> choices;
  for (auto first = sends.list.begin(); first != sends.list.end();) {
    // A message's multicasts follow each other, and reach each of its receivers once.
    auto end = first;
    for (size_t left = receivers; left > 0; ++end) left -= sends.sets[end->set].size();
    std::array<double, 2> strain{};
    for (const int way : {0, 1}) {
      for_each_link({first, end}, way, [&](double load, double more) {
        const auto cube = [](double value) { return value * value * value; };
        strain[way] += cube(load + more) - cube(load);
      });
    }
    const int way = strain[1 - favourite] < strain[favourite] ? 1 - favourite : favourite;
    for_each_link({first, end}, way, [](double& load, double more) { load += more; });
    choices.push_back(way == 1);
    first = end;
  }
  transfer.on_second_network = std::move(choices);
}

}  // namespace quiltsim
