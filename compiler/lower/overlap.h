#pragma once

#include "compiler/lower/estimate.h"

namespace quiltsim {

/// Whether a copy gains from going on in the background.
bool can_overlap(const draft::Copy& copy, const Graph& graph);

struct IoTileChoice {
  int64_t tiles = 0;
  bool promising = false;  ///< A rough balance says that overlap gains more than the tiles cost.
};

/// How many tiles to set aside, from the estimates of stages that were planned without any.
IoTileChoice choose_io_tiles(std::span<const StageEstimate> stages, const Machine& machine,
                             Bytes budget);

/// If the graph has I/O tiles, sends through them as many copies as they have room for, each in the
/// background, with an exchange between them and the tiles of `machine`. Tiles that can move data
/// while they compute need none of that, and queue their transfers.
void overlap_transfers(Draft& draft, const Schedule& schedule, const Machine& machine,
                       Bytes budget);

}  // namespace quiltsim
