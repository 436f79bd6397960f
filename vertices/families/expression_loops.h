#pragma once

#include "vertices/work_model.h"

namespace quiltsim {

/// The instructions that an expression compiles to, whatever the extents.
struct ExpressionLoops {
  struct Sweep {
    LoopBody body;
    int64_t row_setup = 0;
    LoopBody per_block;                  ///< Done once in `block_trips` trips.
    int64_t block_trips = kMaxElements;  ///< With the loads that do not change along a row.
  };
  int64_t lanes = 1;          ///< Elements that one trip handles.
  std::vector<Sweep> sweeps;  ///< Each visits every point.
  LoopBody per_result;        ///< With reduced axes: once for each vector of per-row results.
};

ExpressionLoops compile_loops(const Call& call);

}  // namespace quiltsim
