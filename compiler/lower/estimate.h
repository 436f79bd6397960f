#pragma once

#include "compiler/lower/draft.h"

namespace quiltsim {

/// The planner's estimate of one step, if its ports are free and nothing is awaited.
Features step_features(const draft::Step& step, const Schedule& schedule, const Machine& machine);

struct StepEstimate {
  Features features;  ///< Of all the trips of its loops.
  /// For an off-chip step or an await: the copy that should land last, and so takes the time.
  const draft::Copy* last = nullptr;
};

/// What the planner expects of one chip, if no other chip keeps it waiting. Apart from `steps`,
/// `update` and `largest_phase`, figures are for one micro-batch.
struct StageEstimate {
  std::vector<StepEstimate> steps;
  /// The cycles of the sections.
  double forward = 0, backward = 0, update = 0;
  /// The cycles for which the chip waits at a link.
  double link = 0;
  /// The cycles of copies that go on in the background: to the next stage, to the one before, and
  /// the slowest from the host and to it.
  double hidden_onward = 0, hidden_back = 0, hidden_input = 0, hidden_output = 0;
  /// The cycles for which the host link is busy, without its latency.
  double input = 0, output = 0, update_output = 0;

  /// The copies that could go on in the background.
  double overlappable_cycles = 0;
  Bytes overlappable_bytes = 0;
  Bytes standing_bytes = 0;  ///< Those to and from the host and other chips.
  Bytes largest_phase = 0;   ///< The most that one step moves to or from remote memory.

  double micro_batch() const { return forward + backward; }
};

StageEstimate estimate_stage(const Draft& draft, const Schedule& schedule, const Machine& machine,
                             const CostModel& model);

/// The cycles of a whole run, in closed form. `graph` is any stage's.
double estimate_run(std::span<const StageEstimate> stages, const Graph& graph);

}  // namespace quiltsim
