#pragma once

#include "compiler/driver/fit.h"

namespace quiltsim {

/// What the planner expects of a graph, resident on one chip. Fused ops are charged to one of their
/// number.
struct GraphCosts {
  std::vector<double> cycles;          ///< For each op, one execution.
  std::vector<Bytes> temporary_bytes;  ///< For each op, on one tile.
  /// For each tensor, on one tile; an even share if fused away.
  Table<TensorId, Bytes> tile_bytes;
  Bytes peak_bytes = 0;  ///< As `compile` would report it.
};
GraphCosts measure(Graph graph, const Machine& machine, CompileOptions options,
                   MemoryPrices prices);

/// The chips of one replica. They refer to the cache of the options that they were planned with.
using Stages = std::vector<std::unique_ptr<LoweredChip>>;

/// All of `compile` but the writing of the program. With `only`, it plans at those prices whether
/// or not the graph then fits. The options must have a cache.
Stages plan_chips(Graph graph, const Machine& machine, const CompileOptions& options,
                  OneRound* only);
Bytes peak_of(const Stages& stages);
/// The estimate for the whole run.
double cycles_of(const Stages& stages, const Machine& machine, const CompileOptions& options);
Program emit(const Stages& stages, const Machine& machine, const CompileOptions& options);

}  // namespace quiltsim
