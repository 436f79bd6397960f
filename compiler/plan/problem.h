#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

/// A layout, and what its leading dimensions mean.
struct Placement {
  Layout layout;
  /// That many leading dimensions hold partial results, which `reduction` still has to combine.
  int partial_dims = 0;
  Fn reduction = Fn::ReduceSum;

  bool operator==(const Placement&) const = default;
};

inline constexpr size_t kMostReads = 32;

/// One compute step to be planned, free of tensor ids, so that equal layers share one.
struct Problem {
  op::Compute compute;
  std::vector<TensorInfo> inputs;
  std::vector<DType> outputs;
  int rank = 0;            ///< Of the outputs. Later axes run over partial results.
  bool may_share = false;  ///< Whether reduced axes may be cut, leaving partial results.

  bool rounds = false;  ///< A product that sums in fp32, and itself rounds the sums to fp16.

  DType sum_type() const { return rounds ? DType::F32 : outputs[0]; }
  int axes() const { return static_cast<int>(compute.extents.size()); }
  const Expr* expr() const { return std::get_if<Expr>(&compute.body); }
  bool per_row(size_t output) const { return !expr() || expr()->results[output].per_row; }
  /// What combines the partial results of an output.
  Fn reduction(size_t output) const;
  /// The axes with more than one point.
  AxisSet long_axes() const;
};

Problem problem_of(const Graph& graph, const Op& op);

/// Makes an element-wise problem combine the partial results among its inputs as it reads them.
/// `sources` has an entry for each input, null where there is no placement yet.
Problem absorb_partials(Problem problem, const std::vector<const Placement*>& sources);

/// Equal for problems that have the same plans.
std::string signature(const Problem& problem);

}  // namespace quiltsim
