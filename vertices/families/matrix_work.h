#pragma once

#include "vertices/families/contraction.h"

namespace quiltsim {

/// How a contraction feeds the matrix unit.
enum class Feed : std::uint8_t {
  Rows,      ///< Each pass streams the rows of positions, with `depth_axis` across its inputs.
  Unfolded,  ///< The same, after copying all the summed axes into one.
  /// Each pass streams the whole padded box as one row, halo and all. The sums at halo positions
  /// are dropped afterwards.
  Swept,
};

std::unique_ptr<WorkModel> matrix_work(const Call& call, Feed feed);

}  // namespace quiltsim
