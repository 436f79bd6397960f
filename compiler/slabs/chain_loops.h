#pragma once

#include <set>

#include "compiler/slabs/nest.h"
#include "compiler/slabs/shared_axes.h"

namespace quiltsim {

/// Appends loops that run `ops` on slabs of these `sizes`, one for each of their shared axes. The
/// loops over summed axes are innermost. Of the results, only the `wanted` ones are made whole.
void add_chain_loops(Graph& graph, std::span<const Op* const> ops,
                     const std::vector<SharedAxis>& axes, const Shape& sizes,
                     const std::set<TensorId>& wanted, const Nest::Homes& homes);

}  // namespace quiltsim
