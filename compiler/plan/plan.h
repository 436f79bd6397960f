#pragma once

#include <span>

#include "compiler/plan/costs.h"
#include "compiler/plan/grid.h"
#include "compiler/plan/problem.h"
#include "vertices/form.h"

namespace quiltsim {

/// How short of memory one step is.
struct Pressure {
  Bytes temporary_limit = 0;  ///< For the step's buffers on a tile. Going over costs dearly.
  double byte_price = 0;  ///< Cycles for each byte that stays on a tile: code, weights, results.
  /// For weights that are spread out. Large cells need few messages; small ones update quickly.
  Bytes least_cell_bytes = 0;
  bool saves_code = false;  ///< Messages are ordered for short code as well as for speed.
  /// Weights are spread as evenly as can be, even if their cells then straddle the readers' blocks.
  bool levels_weights = false;

  /// Cycles for each byte over the limit: plans that fit win, unless they need more in code.
  double excess_price() const { return 50 + 2 * byte_price; }
  auto operator<=>(const Pressure&) const = default;
};

/// What the planner minimises: cycles, plus a price on memory.
struct Objective {
  const Machine& machine;
  const CostModel& model;
  Pressure pressure;
};

/// A form with its space cut across tiles.
struct Candidate {
  std::shared_ptr<const Form> form;
  Grid grid;
  bool numbered = false;  ///< The grid's tile strides are those of a source, and must stay.
};

/// How an input reaches the tiles that read it.
struct Source {
  enum class Kind : std::uint8_t {
    Unplaced,  ///< A weight or host input, which will be put wherever suits this op.
    Spread,    ///< Somewhere across the chip: the search does not know where.
    Placed,
  };
  Kind kind = Kind::Unplaced;
  const Layout* layout = nullptr;
};

/// A candidate's worth, and the choices that follow from its cuts.
struct Weighing {
  Features features;
  double cycles = 0;
  double cost = 0;       ///< The objective.
  double code_cost = 0;  ///< The part of it that an equal layer, which shares the code, is spared.
  double cost_to_combine =
      0;  ///< What combining its partial results is likely to cost a later step.
  Bytes temporary_bytes = 0;
  Bytes most_bytes =
      0;  ///< The same, or what combining its partial results will need if that is more.
  int inner_axis = -1;  ///< Cells that differ along it lie side by side: in pairs, or in a row.
  Slab slab;            ///< The first slab of a serial split, if memory needs one.
  bool double_buffered = false;  ///< The next slab arrives while this one is worked on.
  AxisSet in_place;              ///< By input number, as is `paired`.
  AxisSet paired;
  AxisSet row_axes;
  bool saves_code = false;  ///< As the pressure asked.

  double total() const { return cost + cost_to_combine; }
};

Weighing weigh(const Problem& problem, const Candidate& candidate, std::span<const Source> sources,
               const Objective& objective);

/// The cheapest cuts of these forms, found without knowing where the inputs lie.
std::vector<Candidate> search_candidates(const Problem& problem, std::vector<Form> forms,
                                         const std::vector<Lanes>& sources,
                                         const Objective& objective);

/// Everything that lowering needs for one compute step.
struct Plan {
  std::shared_ptr<const Problem> problem;
  Candidate candidate;
  Weighing weighing;
  std::vector<const Placement*> reads;
  std::vector<const Placement*> writes;
  const std::vector<Plan>* siblings = nullptr;  ///< The best plans for the same inputs, with this.

  const Form& form() const { return *candidate.form; }
  const Grid& grid() const { return candidate.grid; }
};

PlanRecord record_of(const Plan& plan);

/// Such as "matrix, holds input 1, depth i4, lanes i1; chunks 1 16/64 7/56 56 ~64 on 32 tiles".
std::string to_string(const Candidate& candidate, const Slab& slab);

}  // namespace quiltsim
