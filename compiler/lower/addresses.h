#pragma once

#include "compiler/lower/draft.h"

namespace quiltsim {

struct AddressMap {
  MemoryUse use;  ///< The timeline's rows are left for the caller.
  /// For each step, the buffers that begin their life in it.
  std::vector<std::vector<BufferId>> fresh;
  Table<LoopId, std::vector<BufferId>> fresh_in_loop;  ///< The same, for all trips of each loop.
};

/// Gives each buffer its tiles and its address. Temporaries reuse the bottom of SRAM, residents
/// hang from the top of what is used, and code takes the space between. `machine` has only the
/// tiles that compute.
AddressMap assign_addresses(Draft& draft, const Graph& graph, Machine machine);

/// What keeping operands in different banks adds to the peak. It allocates once more.
Bytes bank_padding_bytes(const Draft& draft, const MemoryUse& use);

}  // namespace quiltsim
