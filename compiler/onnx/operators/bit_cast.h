#pragma once

#include "compiler/graph/formula.h"

namespace quiltsim {

/// The value of `type` that has the bits of `x`, except that a NaN loses its sign and payload.
Val with_same_bits(Val x, DType type);

}  // namespace quiltsim
