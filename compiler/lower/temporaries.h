#pragma once

#include "compiler/lower/draft.h"
#include "compiler/memory/allocate.h"

namespace quiltsim {

/// The buffers that are not resident, as the allocator's blocks.
struct Temporaries {
  std::vector<BufferId> ids;
  std::vector<Block> blocks;
  std::vector<int32_t> first_uses;
  /// If a block begins its life with a loop, and not in each of its trips: that loop.
  std::vector<LoopId> first_loops;
  bool streams_resident = false;  ///< A resident must be in other banks than some temporary.
};

Temporaries temporaries_of(const Draft& draft);

}  // namespace quiltsim
