#pragma once

#include "compiler/graph/formula.h"

namespace quiltsim {

/// In a form that overflows for no x, and has the slope 1/2 at 0.
Val softplus(Val x);
/// Of x * `slope` below zero.
Val elu(Val x, double alpha, double slope = 1);
Val gelu(Val x, bool by_tanh);
/// With an `alpha` of 1, SiLU.
Val swish(Val x, double alpha = 1);

/// A function that recurrent layers and fused operators name in an attribute.
class Activation {
 public:
  /// Takes ONNX's name, in any case. The parameters start at ONNX's defaults.
  explicit Activation(std::string_view name);

  /// How many of alpha and beta it uses.
  size_t parameter_count() const { return parameter_count_; }
  /// Parameter 0 is alpha, and 1 is beta.
  std::optional<double>& parameter(size_t k) { return parameters_.at(k); }

  Val operator()(Val x) const;

 private:
  std::string_view name_;
  Val (*formula_)(Val, double, double) = nullptr;
  size_t parameter_count_ = 0;
  std::array<std::optional<double>, 2> parameters_;
};

}  // namespace quiltsim
