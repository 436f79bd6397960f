// Expressions hold numbers and not bits, so a float's fields are found by exact scalings.

#include "compiler/onnx/operators/bit_cast.h"

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

/// An IEEE format, and the signed integers that hold its bits.
struct Format {
  explicit Format(DType type)
      : bits(bits_of(type)),
        fraction(traits(type).precision - 1),
        bias((1 << (bits - fraction - 2)) - 1),
        word(bits == 16   ? DType::I16
             : bits == 32 ? DType::I32
                          : DType::I64) {
    require(bits >= 16, "the bits of {} are not supported", name_of(type));
  }

  int bits, fraction, bias;
  DType word;
};

Val bits_of_float(Val x) {
  const Format format(x.type());
  const Val size = call(Fn::Abs, widened(x));
  const Val zero = size.constant(0).to(format.word);
  // Brings the size to between 1 and 2, or below for a subnormal.
  Val scaled = size, exponent = zero + format.bias;
  for (int step = (format.bias + 1) / 2; step >= 1; step /= 2) {
    const Val large = scaled >= std::exp2(step);
    const Val small = call(Fn::And, scaled<std::exp2(1 - step), exponent> step);
    scaled =
        select(large, scaled * std::exp2(-step), select(small, scaled * std::exp2(step), scaled));
    exponent = select(large, exponent + step, select(small, exponent - step, exponent));
  }
  const Val is_nan = call(Fn::IsNan, size);
  // One more than the largest exponent comes from a carry: 2 stands for infinity, and 2.5 for NaN.
  scaled = select(is_nan, size.constant(2.5), call(Fn::Min, scaled, 2.0));
  exponent = select(is_nan, zero + 2 * format.bias, exponent);
  const Val magnitude = call(Fn::ShiftLeft, exponent - 1, format.fraction) +
                        (scaled * std::exp2(format.fraction)).to(format.word);
  const Val negative = call(Fn::Or, widened(x) < 0, 1 / widened(x) < 0);
  return select(negative, call(Fn::Or, magnitude, -std::exp2(format.bits - 1)), magnitude);
}

Val float_of_bits(Val x, DType type) {
  const Format format(type);
  const Val word = x.to(format.word);
  const Val field = call(Fn::And, call(Fn::ShiftRight, word, format.fraction), 2 * format.bias + 1);
  const Val fraction = widened(call(Fn::And, word, std::exp2(format.fraction) - 1));
  Val size = fraction * std::exp2(-format.fraction) + widened(field > 0);
  const Val exponent = call(Fn::Max, field, 1.0) - format.bias;
  for (int step = 1; step <= format.bias; step *= 2) {
    const Val factor =
        select(exponent < 0, size.constant(std::exp2(-step)), size.constant(std::exp2(step)));
    size = select(call(Fn::And, call(Fn::Abs, exponent), step) > 0, size * factor, size);
  }
  size = select(exponent > format.bias,
                select(fraction > 0, size.constant(NAN), size.constant(kInfinity)), size);
  return select(word < 0, -size, size).to(type);
}

}  // namespace

Val with_same_bits(Val x, DType type) {
  require(size_of(type) == size_of(x.type()) && is_packed(type) == is_packed(x.type()) &&
              (!is_packed(type) || bits_of(type) == bits_of(x.type())),
          "{} and {} differ in size", name_of(x.type()), name_of(type));
  if (type == x.type()) return x;
  if (is_float(x.type())) x = bits_of_float(x);
  return is_float(type) ? float_of_bits(x, type) : x.to(type);
}

}  // namespace quiltsim
