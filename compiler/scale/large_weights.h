#pragma once

#include "compiler/graph/builder.h"
#include "compiler/scale/places.h"

namespace quiltsim {

/// Splits each product or lookup whose constant weight is too large for a phase into several, each
/// of which makes some of the results from a piece of the weight. It leaves those that fetch
/// their own rows, and those that need loops because other operands are too large as well.
void split_large_weights(Graph& graph, const ScaleOptions& scale, Bytes chip_bytes);

/// The weights that may be cut.
using CutWeights = Table<TensorId, std::optional<op::Stored>>;

/// Appends one such op in pieces, if its input `read` can be cut. `piece` gives their extent from
/// that of the whole axis.
bool add_in_pieces(Builder& builder, const Op& op, size_t read, const CutWeights& weights,
                   const std::function<int64_t(int64_t)>& piece);

}  // namespace quiltsim
