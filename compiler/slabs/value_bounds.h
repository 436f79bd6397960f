#pragma once

#include <map>

#include "compiler/graph/graph.h"

namespace quiltsim {

/// Both ends are included.
struct Bounds {
  double low = 0, high = 0;
  /// Whether constants alone give them. Otherwise they settle no comparison.
  bool certain = true;
};

/// Bounds parts of the tensors of a graph whose views are bound, through element-wise ops and back
/// to constants. It reads no weight file, so a run without values finds the same.
///
/// For select(column <= row, q k, -inf), rows 0 to 3 of columns 4 to 7 have the bounds -inf and
/// -inf, since the least of those columns exceeds the greatest row.
class ValueBounds {
 public:
  /// A product's results are taken to lie within this of zero.
  static constexpr double kLargestProduct = 4000;

  explicit ValueBounds(const Graph& graph);

  Bounds of(TensorId tensor, const std::vector<Interval>& box) { return find(tensor, box, 0); }

 private:
  Bounds find(TensorId tensor, const std::vector<Interval>& box, int depth);
  Bounds of_stored(const Op& op, const std::vector<Interval>& box);
  Bounds of_result(const Op& op, TensorId result, const std::vector<Interval>& box, int depth);

  const Graph& graph_;
  const Table<TensorId, int32_t> makers_;
  const Table<TensorId, bool> variables_;
  std::map<TensorId, Tensor> values_;
  std::map<std::pair<TensorId, Shape>, Bounds> found_;
};

}  // namespace quiltsim
