#pragma once

#include "compiler/lower/draft.h"

namespace quiltsim {

/// Residents hang from one top address, which is not known yet.
struct ResidentStack {
  Table<BufferId, Bytes> depths;  ///< How far below the top each begins.
  std::vector<Bytes> heights;     ///< For each tile.
};

/// Gives each buffer its first tile. `machine` has the I/O tiles too.
ResidentStack choose_tile_ranges(Draft& draft, const Machine& machine, int64_t compute_tiles);

}  // namespace quiltsim
