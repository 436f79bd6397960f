#pragma once

#include "compiler/autodiff/sketch.h"
#include "compiler/training/training.h"

namespace quiltsim {

/// Multiplies the loss so that small fp16 gradients do not round to zero, and keeps those that
/// overflow away from the weights.
class LossScale {
 public:
  LossScale(Builder& builder, double value, bool dynamic);

  /// Whether gradients are left as they are, unchecked.
  bool is_off() const { return !variable_.valid() && value_ == 1; }
  /// `x` times `factor` and the scale, in a wide type.
  Val scaled(Sketch& sketch, Val x, double factor = 1) const;
  Val scaled(Sketch& sketch, Val x, Val factor) const;
  Val unscaled(Sketch& sketch, Val gradient) const;

  /// For a dynamic scale, adds the ops that look for overflow and choose the next step's scale.
  void watch(Builder& builder, const std::vector<Parameter>& parameters);
  /// `updated`, or `old` if `gradient` overflowed. With a dynamic scale, if any gradient did.
  Val unless_overflow(Sketch& sketch, std::optional<Val> gradient, Val updated, Val old) const;

 private:
  double value_;
  TensorId variable_;
  TensorId clean_;  ///< Whether all of this step's gradients are finite.
};

}  // namespace quiltsim
