#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Gives tensors and expressions the types that tiles hold: `floats` for every float if it is set,
/// and otherwise fp32 for fp64 and bf16. Finite constants saturate. Statistics, sums, random
/// numbers and casts to fp64 stay fp32, as does the rest of an expression that uses them.
void set_precision(Graph& graph, std::optional<DType> floats);

}  // namespace quiltsim
