#pragma once

#include "target/fabric.h"
#include "target/program.h"

namespace quiltsim {

/// One way between a tile and the outside.
struct Passage {
  Node gateway = 0;
  int32_t network = 0;
  int32_t channel = 0;
};

/// The gateways and networks that tiles use, chosen so that links and channels are evenly loaded
/// when all tiles copy at once. Each table is made when it is first asked for.
class Passages {
 public:
  Passages(const Network& network, const Machine& machine) : network_(network), machine_(machine) {}

  /// For data that may lie in any channel: a passage for each equal share of a tile's.
  std::span<const Passage> nearest(Port port, Direction direction, int64_t tile);
  /// For remote data that lies in all channels: a passage for each.
  std::span<const Passage> to_channels(Direction direction, int64_t tile);
  int64_t channels() const { return std::ssize(network_.channels); }

 private:
  struct Choices {
    std::vector<Passage> passages;
    int64_t for_each = 0;
    int64_t tiles_alike = 1;
  };
  std::span<const Passage> of(Port port, Direction direction, bool to_each, int64_t tile);

  const Network& network_;
  const Machine& machine_;
  std::array<Choices, 12> tables_;
};

}  // namespace quiltsim
