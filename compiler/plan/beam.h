#pragma once

#include <unordered_set>

#include "compiler/plan/folding.h"
#include "compiler/plan/planner.h"

namespace quiltsim {

/// One step of an op, or of an edge into or out of it.
struct Decision {
  static constexpr int kTheOp = -1;
  static constexpr int kResults = -2;

  size_t op = 0;
  int edge = kTheOp;           ///< Otherwise the number of the input whose edge it is on.
  const Plan* plan = nullptr;  ///< Null where an edge needs no step.
  ProblemId problem;           ///< As it is before it takes in any partial results.
  ProblemId layer;             ///< The op's own problem.
  const Folding* folding = nullptr;

  bool operator==(const Decision&) const = default;
};

/// One way to plan the graph so far.
struct Path {
  std::vector<Decision> recent;
  double cost = 0;
  double cost_to_combine = 0;  ///< What its latest partial results are likely to cost.
  const Placement* latest = nullptr;

  double total() const { return cost + cost_to_combine; }
};

/// The few best paths, and the decisions on which they agree.
class Beam {
 public:
  Beam(const Graph& graph, size_t width);

  /// Cheapest first.
  const std::vector<Path>& paths() const { return paths_; }
  /// Where a tensor lies on a path; null if it has no layout yet.
  const Placement* placement(const Path& path, TensorId tensor) const;
  /// The variable that a tensor is assigned to, if any.
  TensorId variable_of(TensorId tensor) const { return variable_of_[tensor]; }

  Path extended(const Path& path, const Decision& decision) const;
  /// Goes on with the best of `rivals`, and with all of `others`.
  void advance(std::vector<Path> rivals, std::vector<Path> others = {});

  /// The best path's steps.
  std::vector<Decision> finish() &&;

 private:
  void settle_oldest();

  const Graph& graph_;
  const size_t width_;
  Table<TensorId, TensorId> variable_of_;
  std::vector<Path> paths_;
  std::vector<Decision> settled_;
  Table<TensorId, const Placement*> placements_;  ///< As the settled decisions leave them.
  std::unordered_set<const Plan*> in_use_;
};

}  // namespace quiltsim
