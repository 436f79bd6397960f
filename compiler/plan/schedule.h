#pragma once

#include <functional>

#include "compiler/plan/folding.h"
#include "compiler/plan/planner.h"

namespace quiltsim {

/// A graph with a plan for each Compute op and a layout for each tensor.
struct Schedule {
  struct Step {
    const Plan* plan = nullptr;  ///< Null for an op that does not compute.
    bool on_edge = false;        ///< The chooser made the op, so no user can pin it.
    Folding folding;
    ProblemId layer;  ///< Equal for all steps of equal ops, with those on their edges.
  };
  Graph graph;
  std::vector<Step> steps;  ///< For each op.
  Table<TensorId, const Placement*> placements;
};

/// How the tensor of each link lies on the one of its stages that has been planned.
using LinkEnds = std::map<LinkId, Layout>;

struct ChoiceOptions {
  /// For a step of this layer whose results have this many bytes.
  std::function<Pressure(ProblemId, Bytes)> pressure;
  size_t beam = 4;      ///< Partial schedules kept. With 1, each op takes its own best plan.
  bool inplace = true;  ///< Whether concatenations may share their parts' storage.
  bool fuse = true;     ///< Whether a product's reader may combine its sums.
  std::function<void(double)> progress;
  const Pins* pins = nullptr;
  PinSource pin_source;
  /// An outermost loop that is planned before the other ops, so that what it shares with them lies
  /// as it suits the loop. All copies of a remote tensor then follow the first that is planned.
  LoopId leading_loop;
  LinkEnds link_ends;
};

/// Chooses the plans of a prepared graph in order, by beam search, so that an op's layout can serve
/// the ops after it. Adds the ops that change layouts between them.
Schedule choose_plans(Graph graph, Planner& planner, const ChoiceOptions& options);

}  // namespace quiltsim
