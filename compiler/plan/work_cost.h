#pragma once

#include "compiler/plan/costs.h"
#include "vertices/form.h"

namespace quiltsim {

/// Adds what the planner expects of a nest.
void add_features(Features& features, const LoopNest& nest, const Machine& machine);
Features features_of(const Work& work, const Machine& machine);

struct VertexCost {
  Features features;
  Bytes scratch_bytes = 0;
  AxisSet row_axes;  ///< The cheapest of the form's inner loops.
};

/// The estimate for a vertex of this form that takes `box`.
VertexCost vertex_cost(const Form& form, const Box& box, const Machine& machine,
                       const CostModel& model);

}  // namespace quiltsim
