#pragma once

#include "target/tensor.h"

namespace quiltsim {

/// How a tensor is held in a narrow type. `block` is the shape of the elements that share a scale:
/// {32, 1} gives weights [64, 8] the scales [2, 8]. A scale takes its block's largest magnitude to
/// the top of the type's range.
struct Quantisation {
  DType type = DType::I8;
  Shape block;

  bool operator==(const Quantisation&) const = default;
};

/// Whether scaled values stay in range unclamped. An 8-bit float can spare a binade for that.
bool has_headroom(DType codes);

/// A block's scale is its largest magnitude times `factor`, at least `least`, in `type`.
struct ScaleRule {
  ScaleRule(DType codes, DType values);

  DType type, working;  ///< Elements are scaled in the second.
  double factor, least;
};

Shape scales_shape(Shape shape, const Shape& block);

/// The codes of a quantised tensor, or its scales.
struct QuantisedPart {
  Quantisation quantisation;
  DType values = DType::F32;  ///< The type that they stand for.
  bool scales = false;

  DType type() const {
    return scales ? ScaleRule(quantisation.type, values).type : quantisation.type;
  }
  Shape shape_for(const Shape& whole) const {
    return scales ? scales_shape(whole, quantisation.block) : whole;
  }
  /// As the host makes it.
  Tensor of(const Tensor& whole) const;
};

}  // namespace quiltsim
