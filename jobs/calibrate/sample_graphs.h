#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// A few layers of random kinds and sizes, in proportion to the machine. Equal seeds give equal
/// graphs on every platform.
Graph sample_graph(const Machine& machine, std::uint32_t seed);

}  // namespace quiltsim
