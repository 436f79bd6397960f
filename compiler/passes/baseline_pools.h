#pragma once

#include "compiler/graph/graph.h"
#include "compiler/plan/pin.h"
#include "compiler/plan/pooling.h"

namespace quiltsim {

/// A pass of a pool, and where its problem lies in the op's iteration space.
struct PoolSite {
  pooling::Problem problem;
  Shape extents;
  int channel_axis = -1;
  std::vector<int> axes;  ///< Of the batch, then each dimension; -1 where there is none.
};

/// Gives each pass of a pool its `Origin::pool`, and folds dimensions into too few channels. It
/// runs before views are bound, while accesses still show which axis is which.
void mark_baseline_pools(Graph& graph);

/// The baseline plan for a pool whose input lies in `source`, or has no layout yet.
Pin baseline_pin(const PoolSite& site, const Layout* source, pooling::Planner& planner);

}  // namespace quiltsim
