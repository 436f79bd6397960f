#pragma once

#include "simulator/system/run.h"
#include "target/sends.h"

namespace quiltsim {

/// The tiles' ports on a switch, as off-chip copies take them in turn.
class SwitchPorts {
 public:
  explicit SwitchPorts(const Run& run) : run_(run) {}

  /// When the last of the copy's tiles has passed its cells, if it begins no sooner than `now`.
  Cycles carry(const OffChipCopy& copy, Cycles now) {
    const Machine::Exchange& exchange = run_.machine.exchange;
    const Cargo cell = cargo_of_cell(copy, order_of(copy, run_.orders), run_.program.replicas);
    const Cycles each =
        std::max(flits_of(cell, run_.machine), exchange.instruction_cycles * cell.instructions);
    std::vector<Cycles>& free = free_[static_cast<int>(copy.direction)];
    free.resize(run_.machine.tiles);
    const int64_t cells = copy.layout.end_tile() - copy.layout.first_tile;
    const int64_t tiles = std::min(cells, copy.background ? copy.background->tiles : cells);
    Cycles end = now;
    for (int64_t k = 0; k < tiles; ++k) {
      Cycles& port = free[copy.layout.first_tile + k];
      port = std::max(port, now) + (tiles == cells ? each : each * ceil_div(cells - k, tiles));
      end = std::max(end, port);
    }
    return end;
  }

 private:
  const Run& run_;
  std::array<std::vector<Cycles>, 2> free_;  ///< By direction and tile.
};

}  // namespace quiltsim
