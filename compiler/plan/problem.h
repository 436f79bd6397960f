#pragma once

#include "compiler/graph/graph.h"
#include "vertices/problem.h"

namespace quiltsim {

/// A layout, and what its leading dimensions mean.
struct Placement {
  Layout layout;
  /// That many leading dimensions hold partial results, which `reduction` still has to combine.
  int partial_dims = 0;
  Fn reduction = Fn::ReduceSum;

  bool operator==(const Placement&) const = default;
};

inline TensorType type_of(const Graph& graph, TensorId tensor) {
  return {graph.type(tensor), graph.shape(tensor)};
}

Problem problem_of(const Graph& graph, const Op& op);

/// Copies tensors of one shape, and converts each to its type in `to`.
Problem copy_problem(const Shape& shape, const std::vector<DType>& from,
                     const std::vector<DType>& to);

/// Makes an element-wise problem combine the partial results among its inputs as it reads them.
/// `sources` has an entry for each input, null where there is no placement yet.
Problem absorb_partials(Problem problem, const std::vector<const Placement*>& sources);

/// Equal for problems that have the same plans.
std::string signature(const Problem& problem);

}  // namespace quiltsim
