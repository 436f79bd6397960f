#pragma once

#include "compiler/recompute/chooser.h"
#include "compiler/training/training.h"

namespace quiltsim {

/// Whether an op reads the repeated values instead of the forward pass's own.
inline bool is_late(const Op& op) {
  return op.site.pass == Pass::Backward || op.site.pass == Pass::Update;
}

/// Whether an op is a step of a RecomputeProblem.
inline bool is_step(const Op& op) {
  return !op.is_view() && !op.as<op::Stored>() && !op.as<op::Assign>();
}

/// The forward ops that lead to an objective and can run twice. Views are left out, because they
/// follow their source. So are ops that depend only on constants, and those that read or write
/// a variable of the forward pass, such as a running mean or dropout's counter.
Repeats repeatable_ops(const TrainingGraph& training);

/// Copies the chosen ops, and views of their results, to just before the late ops that need
/// them. Each run of copies is a segment. Tensors keep their ids.
Graph recompute(Graph graph, const Repeats& repeats);

/// The bytes of whole tensors that the forward pass keeps for the ops after it.
Bytes stashed_bytes(const Graph& graph);

}  // namespace quiltsim
