#pragma once

#include "compiler/recompute/rewrite.h"

namespace quiltsim {

enum class RecomputeMode : std::uint8_t { None, NormOnly, Standard, All, Pipeline, Auto };

struct RecomputeOptions {
  RecomputeMode mode = RecomputeMode::Auto;
  std::vector<std::string> checkpoints;  ///< Names of tensors that every mode keeps.
  std::vector<TensorId> stage_inputs;    ///< For Pipeline: the tensors that cross between stages.
};

/// The repeatable ops, less those that make a checkpoint or a stage's input.
Repeats candidate_ops(const TrainingGraph& training, const RecomputeOptions& options);

/// What a mode recomputes. Auto needs costs, so here it recomputes nothing.
Repeats fixed_repeats(const TrainingGraph& training, const RecomputeOptions& options);

/// The widths of the intervals that Standard cuts `count` ops into.
std::vector<int64_t> standard_intervals(int64_t count);

}  // namespace quiltsim
