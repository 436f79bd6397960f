#pragma once

#include "compiler/slabs/shared_axes.h"

namespace quiltsim {

/// A size for each shared axis, which is its extent if it stays whole.
struct SlabSizes {
  Shape sizes;
  Bytes step_bytes = 0;  ///< The most that one op then reads and writes.
};

/// Shortens the axes until no op's operands exceed `limit`, or until nothing is left to cut. Each
/// time it takes the cut that adds the least traffic for the bytes that it frees. The summed axes
/// that it cuts all have the same ops, and the same ones that reduce them.
SlabSizes choose_slab_sizes(const Graph& graph, std::span<const Op* const> ops,
                            const std::vector<SharedAxis>& axes, Bytes limit);

/// A size of about `most`, in whole passes of the matrix unit, that leaves little or no padding.
int64_t even_slab(int64_t extent, int64_t most);

}  // namespace quiltsim
