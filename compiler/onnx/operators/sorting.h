#pragma once

#include "compiler/graph/builder.h"

namespace quiltsim {

/// Up to this many pairs in all, comparing every pair takes less time than a network's many steps.
inline constexpr int64_t kFewPairs = 1 << 22;

/// The positions along `axis` of each row's first `count` elements in sorted order. NaN sorts as
/// the largest value, and ties keep their order. No step depends on the values.
TensorId first_in_order(Builder& builder, TensorId x, int axis, int64_t count, bool descending,
                        int64_t few_pairs = kFewPairs);

}  // namespace quiltsim
