#pragma once

#include "target/sends.h"

namespace quiltsim {

/// Counts what some transfers put on each link, port and channel. It knows nothing of their order.
class FabricLoad {
 public:
  FabricLoad(const Network& network, const Machine& machine);

  void add(Node from, std::span<const Node> to, int network, double flits);
  void add(const Sends& sends, double times = 1);
  void add(std::span<const Parcel> parcels, Port port, Direction direction, double times = 1);

  /// By the numbers that the network gives its links and ports.
  std::vector<double> flits() const;

  std::vector<double> channel_bytes;
  Cycles latency = 0;  ///< Of the longest route.

 private:
  const Network& network_;
  const Machine& machine_;
  /// For a link, how many more flits it has than the one before. For a port, its flits.
  std::vector<double> links_, ports_;
  MulticastTree tree_;
};

}  // namespace quiltsim
