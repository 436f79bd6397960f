#pragma once

#include "compiler/driver/compile.h"
#include "compiler/driver/memory_prices.h"

namespace quiltsim {

struct PlanCache {
  std::optional<Planner> planner;
  Routines routines;
  /// For the same machine less its I/O tiles, by their number.
  std::map<int64_t, std::unique_ptr<PlanCache>> with_io_tiles;
};

Bytes budget_of(const Machine& machine, const CompileOptions& options);

/// For a caller that changes the graph between rounds, and so runs them itself.
struct OneRound {
  MemoryPrices prices;
  MemoryPrices next = {prices.round + 1, prices.limits,
                       prices.dearest};  ///< As the plans leave them.
};

/// Plans a prepared graph for speed, and at rising prices of memory until it fits. Gives the first
/// plans that do, or else the smallest.
std::unique_ptr<LoweredChip> plan_to_fit(const Graph& graph, const Machine& machine,
                                         const CompileOptions& options, PlanCache& cache,
                                         OneRound* only);

}  // namespace quiltsim
