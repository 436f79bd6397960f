#pragma once

#include <functional>

#include "compiler/graph/graph.h"

namespace quiltsim {

struct CompileOptions {
  DType partials = DType::F32;  ///< For the sums of fp16 contractions.
  Bytes memory_budget = 0;      ///< For each tile; 0 means all of SRAM.
  bool inplace = true;
  bool merge_exchanges = true;
  /// Told what the compiler is doing, and the share of that work that is done.
  std::function<void(std::string_view, double)> progress;
};

/// Plans, lowers and allocates a graph whose types are those of the chip. A program comes back
/// even if it is too large, so that its memory can be reported: call `require_fit` before use.
Program compile(Graph graph, const Machine& machine, const CompileOptions& options);

/// Throws DoesNotFit, saying where and by how much, if a tile needs more than the budget.
void require_fit(const Program& program, const CompileOptions& options);

}  // namespace quiltsim
