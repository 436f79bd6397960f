#pragma once

#include "compiler/scale/places.h"

namespace quiltsim {

/// Splits each product or lookup whose constant weight is too large for a phase into several, each
/// of which makes some of the results from a piece of the weight. It leaves those that fetch
/// their own rows, and those that need loops because other operands are too large as well.
void split_large_weights(Graph& graph, const ScaleOptions& scale, Bytes chip_bytes);

}  // namespace quiltsim
