#pragma once

#include <deque>
#include <set>

#include "compiler/slabs/shared_axes.h"
#include "compiler/slabs/value_bounds.h"

namespace quiltsim {

/// A softmax that can run block by block, with the ops around it.
struct Attention {
  op::Softmax softmax;
  /// Those that make the scores, a copy that stands for the softmax, any casts, and the product.
  std::vector<const Op*> ops;
  size_t copy = 0;
  SharedAxis queries, keys;
  int64_t query_block = 0, key_block = 0;
  /// Query block k may see only the key blocks from k + `band.low` to k + `band.high`.
  Interval band;
  bool zeroes_nan = false;  ///< The model turns the weights of a row into zeros if they are NaN.
  /// For each operand of the product, the type that its blocks are to be quantised to, if any.
  std::array<std::optional<DType>, 2> narrow;
};

/// For a graph whose views are bound, and in which a copy stands for each softmax.
class AttentionFinder {
 public:
  AttentionFinder(const Graph& graph, Bytes chip_bytes);

  /// Its ops belong to the graph, or else to this finder.
  std::optional<Attention> find(TensorId weights, const op::Softmax& softmax);

 private:
  /// Adds an op, and those behind it whose results also vary along both the rows and the columns.
  void add_makers(const Op& op, AxisSet rows, AxisSet columns, std::set<const Op*>& found) const;
  /// Adds the op that takes the weights further. Returns whether there is just one.
  bool add_reader(Attention& attention);
  /// A copy in place of select(isnan(x), 0, x), if those are all that reads x.
  const Op* without_nan_test(TensorId x);
  /// A product of operands as they were before tiles quantised them, if that is all that reads x.
  const Op* without_quantising(TensorId x, Attention& attention);
  bool choose_blocks(Attention& attention, TensorId weights) const;
  Interval visible_band(const Attention& attention, TensorId scores);

  const Graph& graph_;
  const Bytes chip_bytes_;
  const Table<TensorId, int32_t> makers_;
  Table<TensorId, std::vector<const Op*>> readers_;
  ValueBounds bounds_;
  std::deque<Op> stand_ins_;
};

}  // namespace quiltsim
