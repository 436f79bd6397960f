#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// An axis that runs through some Compute ops, so that they can work on it one slab at a time.
///
/// In y = relu(x w), the rows run through both ops. The sum's axis is only the product's, which
/// reduces it: the Relu must then follow the loop over its slabs.
struct SharedAxis {
  int64_t extent = 1;
  std::vector<int> axes;      ///< Each op's own number for it, or -1.
  std::vector<bool> reduced;  ///< For each op.
  /// Whether slabs must divide it, because padding would get into a reduction.
  bool exact = false;
  int64_t grain = 1;  ///< Slabs hold whole blocks of the operands that have a scale for each.

  bool is_summed() const;
};

/// Those with more than one point that all of `ops` have, or that the others need only reduced.
std::vector<SharedAxis> shared_axes(const Graph& graph, std::span<const Op* const> ops);

/// The axis whose blocks a digit numbers, if it does no more than that.
std::optional<int> blocked_axis(const Digit& digit, const Shape& extents);

/// The part of a tensor that a read needs for one slab of an op.
struct SlabBox {
  Shape shape;
  Shape firsts;  ///< Where it starts, in the first slab.
};
/// `slab` has the op's extents, with those of the `cut` axes shortened.
SlabBox slab_box(const Access& read, const Shape& shape, const Shape& slab, AxisSet cut);

}  // namespace quiltsim
