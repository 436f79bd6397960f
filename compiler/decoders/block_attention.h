#pragma once

#include "compiler/decoders/region_builder.h"

namespace quiltsim {

/// Attention over keys that come in blocks. Each block gives its own softmax's result and the
/// logarithm of its sum, and these merge into those of all keys so far.
class BlockAttention {
 public:
  struct Block {
    TensorId keys, values;  ///< [batch, groups, positions, size].
    TensorId mask;          ///< [queries, positions] to add to the scores, or none.
  };

  /// `queries` are [batch, heads, length, size]. A group of heads shares its keys.
  BlockAttention(RegionBuilder& builder, TensorId queries, int64_t groups, int64_t value_size,
                 double scale);

  void add(const Block& block);
  /// Opens a loop, in which `block` is given the counter. It may run no trip.
  void add_loop(int64_t count, std::optional<Index> trips,
                const std::function<Block(const Index&)>& block);

  /// [batch, heads, length, the values' size].
  TensorId result();

 private:
  struct Partial {
    TensorId result, log_sum;
  };
  Partial over(const Block& block);
  Partial merged(const Partial& one, const Partial& other);

  RegionBuilder& builder_;
  const DType type_;
  Shape shape_;  ///< Of a partial result: [batch, groups, heads in a group, length, size].
  TensorId queries_;
  std::optional<Partial> so_far_;
};

}  // namespace quiltsim
