#pragma once

#include "target/expression.h"

namespace quiltsim::simd {

/// Arrays given to these functions have room for a multiple of this many elements.
inline constexpr size_t kPadding = 64;

void widen_halves(const std::uint16_t* halves, float* values, size_t count);
void narrow_to_halves(const float* values, std::uint16_t* halves, size_t count);
void round_to_halves(float* values, size_t count);

/// Applies a float function of one or two arguments. False if it has no vector form.
bool apply(Fn fn, const float* first, const float* second, float* result, size_t count);

}  // namespace quiltsim::simd
