#pragma once

#include "target/expression.h"

namespace quiltsim::simd {

/// Arrays given to these functions have room for a multiple of this many elements.
inline constexpr size_t kPadding = 64;

// For fp16 and bf16.
void widen_halves(DType type, const std::uint16_t* halves, float* values, size_t count);
void narrow_to_halves(DType type, const float* values, std::uint16_t* halves, size_t count);
void round_to_halves(DType type, float* values, size_t count);

/// Applies a float function of one or two arguments. False if it has no vector form.
bool apply(Fn fn, const float* first, const float* second, float* result, size_t count);

}  // namespace quiltsim::simd
