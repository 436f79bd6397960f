#pragma once

#include <functional>

#include "compiler/graph/graph.h"
#include "compiler/scale/options.h"

namespace quiltsim {

/// Cuts `count` items into `parts` runs, none empty, so that the dearest is as cheap as can be.
/// `cost` takes a run's first item and its end. Returns where each run begins.
std::vector<size_t> balanced_cuts(size_t count, size_t parts,
                                  const std::function<double(size_t, size_t)>& cost);

/// Gives each node of the model, with its gradient ops, a stage. Stages are balanced by each
/// op's `cycles` and the time on links, and hold no more weights than fit in each tile's `budget`
/// where that can be. With `recomputes`, every stage but the last runs its forward pass twice.
void balance_stages(Graph& graph, std::span<const double> cycles, const Machine& machine,
                    const ScaleOptions& scale, Bytes budget, bool recomputes);

bool has_stages(const Graph& graph);

/// The results of forward ops that a later stage's forward ops read.
std::vector<TensorId> stage_inputs(const Graph& graph);

}  // namespace quiltsim
