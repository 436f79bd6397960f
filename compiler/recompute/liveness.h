#pragma once

#include <span>

#include "compiler/recompute/chooser.h"

namespace quiltsim {

/// Replays a problem under one choice of repeats after another, without allocating.
class Liveness {
 public:
  using Value = RecomputeProblem::Value;

  struct Score : RecomputeOutcome {
    /// The bytes over the budget, summed over the original steps. Unlike the peak, this falls with
    /// every useful repeat even when several moments are too full.
    Bytes excess = 0;
    Bytes area = 0;  ///< The same, over a budget of nothing.
  };

  explicit Liveness(const RecomputeProblem& problem);

  Score replay(const Repeats& choice, Bytes budget);
  /// After a replay: the least choice that gives the same runs.
  const Repeats& ran() const { return ran_; }
  /// After a replay: whether the original value outlived the forward pass.
  bool is_kept(Value value) const { return kept_[value.value] != 0; }
  int32_t maker(Value value) const { return maker_[value.value]; }
  /// The steps and operands visited by all replays so far.
  int64_t work() const { return work_; }

 private:
  struct Flat {
    Cycles cycles;
    Bytes temporary;
    int32_t first_input, first_output, end;
    bool late;
  };
  void order_steps(const Repeats& choice);

  std::vector<Flat> steps_;
  std::vector<int32_t> operands_;
  std::vector<int32_t> maker_;
  std::vector<Bytes> bytes_;

  std::vector<int32_t> order_;  ///< Steps, with ~step for a repeat.
  Repeats ran_;
  std::vector<int32_t> needed_at_;  ///< The late step, by their count, that last needed a repeat.
  std::vector<char> kept_;
  std::vector<char> live_;  ///< Two entries for each value: the original and its repeat.
  int64_t work_ = 0;
};

}  // namespace quiltsim
