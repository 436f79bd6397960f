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

/// As the public function; or with `only`, at its prices whether or not the graph then fits.
Program compile(Graph graph, const Machine& machine, const CompileOptions& options, OneRound* only);

}  // namespace quiltsim
