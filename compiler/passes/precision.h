#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Gives tensors and expressions the types that tiles hold: `floats` for every float if it is set,
/// and otherwise the model's own. Finite constants saturate. Statistics, sums,
/// random numbers and what `find_wide_values` finds stay fp32, as does the rest of an expression
/// that uses them. In an op with no fp64 tensor, a cast to fp64 only asks for fp32.
void set_precision(Graph& graph, std::optional<DType> floats);

}  // namespace quiltsim
