#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Moves each weight update, and each other assignment, to the first place where its operands
/// exist and its variables' last readers have run. Other ops keep their order.
void place_updates(Graph& graph);

}  // namespace quiltsim
