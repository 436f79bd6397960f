#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Finishes each branch before it begins the next, if that lowers the most bytes live at once.
/// Views must be bound. Leaves alone a graph whose order matters: one with variables or stages.
void order_for_memory(Graph& graph);

}  // namespace quiltsim
