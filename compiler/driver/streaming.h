#pragma once

#include "compiler/driver/fit.h"

namespace quiltsim {

/// Plans one chip's prepared graph with as little in slabs and in remote memory as lets it fit.
/// `machine` has only the tiles that compute.
std::unique_ptr<LoweredChip> plan_chip(const Graph& graph, const Machine& machine,
                                       const CompileOptions& options, PlanCache& cache,
                                       OneRound* only);

}  // namespace quiltsim
