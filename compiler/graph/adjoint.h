#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// Builds the tensor T of `shape` for which T[target(p)] sums `terms` over all points p of their
/// space, skipping points where `target` is out of bounds or a guard of it fails. This is the
/// transpose of reading through `target`: gradients and transposed convolution are both made of it.
///
/// `terms` is a Product, or an Expr with one result and no reduction that is zero wherever its
/// first read is. Its `reduced` is ignored. No access has digits.
TensorId sum_into(Builder& builder, op::Compute terms, const std::vector<TensorId>& inputs,
                  Access target, const Shape& shape);

}  // namespace quiltsim
