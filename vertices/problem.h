#pragma once

#include <optional>

#include "target/compute.h"
#include "target/machine.h"

namespace quiltsim {

struct TensorType {
  DType type = DType::F32;
  Shape shape;
};

inline constexpr size_t kMostReads = 32;

/// One compute step, free of tensor ids, so that equal layers share one.
struct Problem {
  op::Compute compute;
  std::vector<TensorType> inputs;
  std::vector<DType> outputs;
  int rank = 0;            ///< Of the outputs. Later axes run over partial results.
  bool may_share = false;  ///< Whether reduced axes may be cut, leaving partial results.
  /// For a concatenation: whether its parts may be written straight into its result, and the reads
  /// whose storage may itself become part of the result's.
  bool may_join = false;
  AxisSet nestable;
  /// For a product that sums in a wider type than its output's, and itself rounds the sums.
  std::optional<DType> wide_sums;

  int axes() const { return static_cast<int>(compute.extents.size()); }
  const Expr* expr() const { return std::get_if<Expr>(&compute.body); }
  bool is_product() const { return std::holds_alternative<op::Product>(compute.body); }
  const op::Product& product() const { return std::get<op::Product>(compute.body); }
  ProductTypes product_types() const {
    return {product().operands.value_or(inputs[0].type), wide_sums.value_or(outputs[0])};
  }
  bool per_row(size_t output) const { return !expr() || expr()->results[output].per_row; }
  /// What combines the partial results of an output.
  Fn reduction(size_t output) const;
  /// The axes with more than one point.
  AxisSet long_axes() const;
};

}  // namespace quiltsim
