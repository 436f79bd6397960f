#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// For each op of a prepared graph that is a concatenation: the reads whose tensors may lie inside
/// its result's storage. Any selection of them is safe.
///
/// In y = concat(a, b), the producers of a and b may write straight into y. In
/// y = concat(x[:4], new, x[6:]), y may be x with two rows overwritten, provided that no later op
/// reads those rows through x or through anything that shares storage with it.
std::vector<AxisSet> nestable_reads(const Graph& graph);

}  // namespace quiltsim
