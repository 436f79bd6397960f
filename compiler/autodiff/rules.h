#pragma once

#include "compiler/autodiff/autodiff.h"
#include "compiler/autodiff/sketch.h"

namespace quiltsim {

/// One forward op, as its gradient rule sees it.
struct Backward {
  Builder& builder;
  const Op& op;
  std::vector<TensorId> output_gradients;  ///< Invalid where an output has none. One is valid.
  std::vector<bool> wanted;                ///< For each input.
  PoolTies ties = PoolTies::First;
  /// Takes one term of the gradient of an input.
  std::function<void(size_t input, TensorId gradient)> give;

  Shape input_shape(size_t input) const { return builder.shape(op.inputs[input]); }
  [[noreturn]] void refuse_gradient(std::string_view reason) const;
};

/// Appends the gradient ops of anything but a Slice. Ops that a rule gives Pass::Forward are moved
/// to just after the forward op.
void grow_gradient(const Backward& backward);

void expression_gradient(const Backward& backward, const op::Compute& compute);
bool is_max_pool(const Graph& graph, const Op& op);
void max_pool_gradient(const Backward& backward, const op::Compute& compute);
void norm_gradient(const Backward& backward, const op::Norm& norm);
void softmax_gradient(const Backward& backward, const op::Softmax& softmax);

/// For each node, whether gradients flow from it to one of the `active_reads`.
std::vector<bool> active_nodes(const Expr& expr, const std::vector<bool>& active_reads);

/// The forward values around one node. They are functions so that only those used are derived.
struct NodeValues {
  std::function<Val()> result;
  std::function<Val(int)> argument;
};

/// `gradient` times the derivative of an element-wise function by its argument `k`.
Val chain(Fn fn, int k, Val gradient, const NodeValues& values);

}  // namespace quiltsim
