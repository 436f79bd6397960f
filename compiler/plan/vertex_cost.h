#pragma once

#include "compiler/plan/costs.h"
#include "compiler/plan/form.h"
#include "compiler/plan/grid.h"

namespace quiltsim {

/// Slots that a worker spends on each pass of the matrix unit, before its positions.
inline constexpr double kPassSetup = 17;

struct VertexCost {
  Features features;
  Bytes staging_bytes = 0;
  AxisSet row_axes;  ///< The cheapest of the form's inner loops.
};

/// The estimate for a vertex that takes a whole chunk of the grid.
VertexCost vertex_cost(const Problem& problem, const Form& form, const Grid& grid,
                       const Machine& machine, const CostModel& model);

/// The slots of one trip round a loop.
double trip_slots(const LoopBody& body, const Machine& machine);

}  // namespace quiltsim
