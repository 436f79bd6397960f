#pragma once

#include "simulator/simulate.h"
#include "target/fabric.h"

namespace quiltsim {

/// A transfer that a tile issues of its own accord, outside any program.
struct TrafficRow {
  Cycles cycle = 0;  ///< The earliest time of issue.
  bool reads = false;
  int32_t network = 0;
  Node issuer = 0;
  std::vector<Node> peers;
  int32_t channel = -1;  ///< Of remote memory, if the peer is its gateway.
  Bytes bytes = 0;
};

/// When each row's issuer knows that it is complete. An issuer takes its rows for one network in
/// order, without waiting for them. Of the options, only the fidelity and the models count.
std::vector<Cycles> time_traffic(std::span<const TrafficRow> rows, const Network& network,
                                 const Machine& machine, const SimulateOptions& options);

}  // namespace quiltsim
