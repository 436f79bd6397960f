#pragma once

#include "compiler/driver/compile.h"
#include "compiler/lower/lowered_chip.h"

namespace quiltsim {

struct PlanCache {
  std::optional<Planner> planner;
  Routines routines;
  /// For the same machine less its I/O tiles, by their number.
  std::map<int64_t, std::unique_ptr<PlanCache>> with_io_tiles;
};

Bytes budget_of(const Machine& machine, const CompileOptions& options);

/// Plans a prepared graph for speed, and again with ever more regard for memory until the graph
/// fits. Gives the first attempt that does, or else the smallest.
std::unique_ptr<LoweredChip> plan_to_fit(Graph graph, const Machine& machine,
                                         const CompileOptions& options, PlanCache& cache);

}  // namespace quiltsim
