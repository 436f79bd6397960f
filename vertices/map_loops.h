#pragma once

#include "vertices/work.h"

namespace quiltsim {

/// The instructions that an expression compiles to, whatever the extents.
struct MapLoops {
  struct Sweep {
    LoopBody body;
    int64_t row_setup = 0;  ///< With the loads that do not change along a row.
  };
  int64_t lanes = 1;          ///< Elements that one trip handles.
  std::vector<Sweep> sweeps;  ///< Each visits every point.
  LoopBody per_result;        ///< With reduced axes: once for each vector of per-row results.
};

struct ReadUse {
  AxisSet axes;
  bool guarded = false;
};

MapLoops compile_loops(const Expr& expr, const std::vector<ReadUse>& reads, AxisSet reduced,
                       int lane_axis, AxisSet row_axes, Bytes vector_bytes);

/// Reductions of at most this many unguarded points become straight-line code.
inline constexpr int64_t kMostUnrolled = 8;

}  // namespace quiltsim
