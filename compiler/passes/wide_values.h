#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Why a tensor stays fp32 in a graph of 16 bits.
enum class Width : std::uint8_t {
  Narrow,
  Upcast,     ///< The model casts it, or what it comes from, up from a narrower float.
  Statistic,  ///< Squares that are only summed, their sums, and per-row arithmetic on those.
  Exact,      ///< Positions, angles and the constants of wide ops. It saturates when narrowed.
};

struct WideValues {
  Table<TensorId, Width> tensors;
  std::vector<bool> ops;  ///< Whether each computes in fp32. The others narrow what they read.
};

/// Finds what 16 bits would ruin, in a graph that still has the model's own types.
WideValues find_wide_values(const Graph& graph);

}  // namespace quiltsim
