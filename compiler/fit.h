#pragma once

#include "compiler/compile.h"
#include "compiler/lower/addresses.h"

namespace quiltsim {

struct PlanCache {
  std::optional<Planner> planner;
  Routines routines;
  /// For the same machine less its I/O tiles, by their number.
  std::map<int64_t, std::unique_ptr<PlanCache>> with_io_tiles;
};

/// One chip's graph with its plans, steps and addresses. The steps point into the schedule.
struct Attempt {
  Schedule schedule;
  Draft draft;
  AddressMap map;
};

Bytes budget_of(const Machine& machine, const CompileOptions& options);

/// Plans a prepared graph for speed, and again with ever more regard for memory until the graph
/// fits. Gives the first attempt that does, or else the smallest.
std::unique_ptr<Attempt> plan_to_fit(Graph graph, const Machine& machine,
                                     const CompileOptions& options, PlanCache& cache);

}  // namespace quiltsim
