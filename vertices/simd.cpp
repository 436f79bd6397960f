#include "vertices/simd.h"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vertices/simd.cpp"
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4)
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quiltsim::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Highway's emulated conversions truncate and lose infinities, so only hardware ones are used.
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
void widen(const std::uint16_t* halves, float* values, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    values[i] = load_scalar(reinterpret_cast<const std::byte*>(halves + i), DType::F16).real;
  }
}

void narrow(const float* values, std::uint16_t* halves, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    store_scalar(reinterpret_cast<std::byte*>(halves + i), DType::F16, {.real = values[i]});
  }
}
#else
void widen(const std::uint16_t* halves, float* values, size_t count) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<hwy::float16_t, decltype(d)> half;
  const auto* source = reinterpret_cast<const hwy::float16_t*>(halves);
  for (size_t i = 0; i < count; i += Lanes(d)) {
    StoreU(PromoteTo(d, LoadU(half, source + i)), d, values + i);
  }
}

void narrow(const float* values, std::uint16_t* halves, size_t count) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<hwy::float16_t, decltype(d)> half;
  auto* destination = reinterpret_cast<hwy::float16_t*>(halves);
  for (size_t i = 0; i < count; i += Lanes(d)) {
    StoreU(DemoteTo(half, LoadU(d, values + i)), half, destination + i);
  }
}
#endif

// A bf16 is the top half of an fp32.
void widen_bf16(const std::uint16_t* halves, float* values, size_t count) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> words;
  const hn::Rebind<std::uint16_t, decltype(d)> half;
  for (size_t i = 0; i < count; i += Lanes(d)) {
    StoreU(BitCast(d, hn::ShiftLeft<16>(PromoteTo(words, LoadU(half, halves + i)))), d, values + i);
  }
}

/// Highway's own conversion truncates.
void narrow_bf16(const float* values, std::uint16_t* halves, size_t count) {
  const hn::ScalableTag<float> d;
  const hn::RebindToUnsigned<decltype(d)> words;
  const hn::RebindToSigned<decltype(d)> signed_words;
  const hn::Rebind<std::uint16_t, decltype(d)> half;
  const auto nan = Set(d, std::numeric_limits<float>::quiet_NaN());
  for (size_t i = 0; i < count; i += Lanes(d)) {
    const auto value = LoadU(d, values + i);
    const auto bits = BitCast(words, IfThenElse(IsNaN(value), nan, value));
    const auto odd = And(hn::ShiftRight<16>(bits), Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(Add(bits, Add(odd, Set(words, 0x7fff))));
    StoreU(DemoteTo(half, BitCast(signed_words, rounded)), half, halves + i);
  }
}

using Floats = hn::Vec<hn::ScalableTag<float>>;

/// Highway's Exp covers only finite arguments whose result is a normal number.
HWY_INLINE Floats exp_anywhere(Floats x) {
  const hn::ScalableTag<float> d;
  const Floats high = Set(d, 89.0F);
  const Floats result = hn::Exp(d, Min(Max(x, Set(d, -105.0F)), high));
  const Floats infinity = Set(d, std::numeric_limits<float>::infinity());
  return IfThenElse(IsNaN(x), x, IfThenElse(Gt(x, high), infinity, result));
}

template <Fn kFn>
bool sweep(const float* first, const float* second, float* result, size_t count) {
  const hn::ScalableTag<float> d;
  const Floats one = Set(d, 1.0F);
  for (size_t i = 0; i < count; i += Lanes(d)) {
    const Floats x = LoadU(d, first + i);
    const Floats y = LoadU(d, second + i);
    Floats z;
    if constexpr (kFn == Fn::Add) z = Add(x, y);
    if constexpr (kFn == Fn::Sub) z = Sub(x, y);
    if constexpr (kFn == Fn::Mul) z = Mul(x, y);
    if constexpr (kFn == Fn::Div) z = Div(x, y);
    if constexpr (kFn == Fn::Min) z = IfThenElse(Or(IsNaN(x), Lt(x, y)), x, y);
    if constexpr (kFn == Fn::Max) z = IfThenElse(Or(IsNaN(x), Gt(x, y)), x, y);
    if constexpr (kFn == Fn::Neg) z = Neg(x);
    if constexpr (kFn == Fn::Abs) z = Abs(x);
    if constexpr (kFn == Fn::Round) z = Round(x);
    if constexpr (kFn == Fn::Sqrt) z = Sqrt(x);
    if constexpr (kFn == Fn::Rsqrt) z = Div(one, Sqrt(x));
    if constexpr (kFn == Fn::Exp) z = exp_anywhere(x);
    if constexpr (kFn == Fn::Sigmoid) z = Div(one, Add(one, exp_anywhere(Neg(x))));
    StoreU(z, d, result + i);
  }
  return true;
}

bool map(Fn fn, const float* x, const float* y, float* result, size_t count) {
  switch (fn) {
    case Fn::Add:
      return sweep<Fn::Add>(x, y, result, count);
    case Fn::Sub:
      return sweep<Fn::Sub>(x, y, result, count);
    case Fn::Mul:
      return sweep<Fn::Mul>(x, y, result, count);
    case Fn::Div:
      return sweep<Fn::Div>(x, y, result, count);
    case Fn::Min:
      return sweep<Fn::Min>(x, y, result, count);
    case Fn::Max:
      return sweep<Fn::Max>(x, y, result, count);
    case Fn::Neg:
      return sweep<Fn::Neg>(x, x, result, count);
    case Fn::Abs:
      return sweep<Fn::Abs>(x, x, result, count);
    case Fn::Round:
      return sweep<Fn::Round>(x, x, result, count);
    case Fn::Sqrt:
      return sweep<Fn::Sqrt>(x, x, result, count);
    case Fn::Rsqrt:
      return sweep<Fn::Rsqrt>(x, x, result, count);
    case Fn::Exp:
      return sweep<Fn::Exp>(x, x, result, count);
    case Fn::Sigmoid:
      return sweep<Fn::Sigmoid>(x, x, result, count);
    case Fn::Erf:
      for (size_t i = 0; i < count; ++i) result[i] = std::erf(x[i]);
      return true;
    case Fn::Tanh:
      for (size_t i = 0; i < count; ++i) result[i] = std::tanh(x[i]);
      return true;
    default:
      return false;
  }
}

}  // namespace quiltsim::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quiltsim::simd {

HWY_EXPORT(widen);
HWY_EXPORT(narrow);
HWY_EXPORT(widen_bf16);
HWY_EXPORT(narrow_bf16);
HWY_EXPORT(map);

void widen_halves(DType type, const std::uint16_t* halves, float* values, size_t count) {
  if (type == DType::BF16) return HWY_DYNAMIC_DISPATCH(widen_bf16)(halves, values, count);
  HWY_DYNAMIC_DISPATCH(widen)(halves, values, count);
}

void narrow_to_halves(DType type, const float* values, std::uint16_t* halves, size_t count) {
  if (type == DType::BF16) return HWY_DYNAMIC_DISPATCH(narrow_bf16)(values, halves, count);
  HWY_DYNAMIC_DISPATCH(narrow)(values, halves, count);
}

void round_to_halves(DType type, float* values, size_t count) {
  std::uint16_t halves[16 * kPadding];
  for (size_t done = 0; done < count; done += std::size(halves)) {
    const size_t part = std::min(count - done, std::size(halves));
    narrow_to_halves(type, values + done, halves, part);
    widen_halves(type, halves, values + done, part);
  }
}

bool apply(Fn fn, const float* first, const float* second, float* result, size_t count) {
  return HWY_DYNAMIC_DISPATCH(map)(fn, first, second, result, count);
}

}  // namespace quiltsim::simd
#endif
