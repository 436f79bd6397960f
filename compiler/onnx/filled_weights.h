#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Stores the broadcast constants that stand for weights, as in models that are published without
/// theirs: those that a product or a lookup reads, and ConstantOfShape's float vectors. They then
/// cost what real weights cost.
void store_filled_weights(Graph& graph);

}  // namespace quiltsim
