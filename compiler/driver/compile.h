#pragma once

#include <functional>

#include "compiler/graph/graph.h"
#include "compiler/plan/costs.h"
#include "compiler/plan/pin.h"
#include "compiler/scale/options.h"

namespace quiltsim {

/// Plans and their code, kept from one compilation for the next. One cache serves one machine and
/// one cost model, and one thread at a time.
struct PlanCache;
std::shared_ptr<PlanCache> make_plan_cache();

struct CompileOptions {
  std::optional<DType> partials;  ///< For the sums of products with a 16-bit result.
  Bytes memory_budget = 0;        ///< For each tile; 0 means all of SRAM.
  bool inplace = true;
  bool merge_exchanges = true;
  bool whole_graph = true;  ///< Otherwise each op takes its own best plan, whatever follows it.
  bool fuse = true;         ///< Otherwise each node keeps its own steps, and so does a bias.
  ScaleOptions scale;
  bool baseline_pools = false;         ///< Pools follow the baseline pooling planner.
  LoopId leading_loop;                 ///< See ChoiceOptions.
  std::map<LinkId, Layout> link_ends;  ///< Likewise. The driver fills it, stage by stage.
  CostModel costs;
  Pins pins;
  PinSource pin_source;
  std::shared_ptr<PlanCache> cache;
  /// Told what the compiler is doing, and the share of that work that is done.
  std::function<void(std::string_view, double)> progress;
  /// Shown the graph after each pass of the compilation whose program is returned. From the split
  /// into chips on, it is shown each stage's graph.
  AfterPass after_pass;
};

/// Plans, lowers and allocates a graph whose types are those of the chip. A program comes back
/// even if it is too large, so that its memory can be reported: call `require_fit` before use.
Program compile(Graph graph, const Machine& machine, const CompileOptions& options);

/// Throws DoesNotFit, saying where and by how much, if a tile needs more than the budget.
void require_fit(const Program& program, const CompileOptions& options);

/// The passes that `after_pass` may be told of, in the order that they run.
std::vector<std::string_view> pass_names();

}  // namespace quiltsim
