// The meaning of each expression function on single elements.

#include <algorithm>
#include <cmath>

#include "target/error.h"
#include "target/expression.h"

namespace quiltsim {
namespace {

using Unsigned = std::uint64_t;

double apply_real(Fn fn, double x, double y) {
  switch (fn) {
    case Fn::Neg:
      return -x;
    case Fn::Abs:
      return std::abs(x);
    case Fn::Sign:
      return x > 0 ? 1 : x < 0 ? -1 : x;
    case Fn::Floor:
      return std::floor(x);
    case Fn::Ceil:
      return std::ceil(x);
    case Fn::Round:
      return std::nearbyint(x);
    case Fn::Sqrt:
      return std::sqrt(x);
    case Fn::Rsqrt:
      return 1 / std::sqrt(x);
    case Fn::Exp:
      return std::exp(x);
    case Fn::Expm1:
      return std::expm1(x);
    case Fn::Log:
      return std::log(x);
    case Fn::Log1p:
      return std::log1p(x);
    case Fn::Tanh:
      return std::tanh(x);
    case Fn::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Fn::Erf:
      return std::erf(x);
    case Fn::Sin:
      return std::sin(x);
    case Fn::Cos:
      return std::cos(x);
    case Fn::Tan:
      return std::tan(x);
    case Fn::Asin:
      return std::asin(x);
    case Fn::Acos:
      return std::acos(x);
    case Fn::Atan:
      return std::atan(x);
    case Fn::Sinh:
      return std::sinh(x);
    case Fn::Cosh:
      return std::cosh(x);
    case Fn::Asinh:
      return std::asinh(x);
    case Fn::Acosh:
      return std::acosh(x);
    case Fn::Atanh:
      return std::atanh(x);
    case Fn::Add:
      return x + y;
    case Fn::Sub:
      return x - y;
    case Fn::Mul:
      return x * y;
    case Fn::Div:
      return x / y;
    case Fn::Pow:
      return std::pow(x, y);
    case Fn::Min:
      return std::isnan(x) || x < y ? x : y;
    case Fn::Max:
      return std::isnan(x) || x > y ? x : y;
    case Fn::TruncMod:
      return std::fmod(x, y);
    case Fn::FloorMod: {
      const double rest = std::fmod(x, y);
      return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
    }
    default:
      throw InternalError(fmt::format("{} has no float form", info(fn).name));
  }
}

Unsigned power(Unsigned base, Unsigned exponent) {
  Unsigned result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

/// T is signed unless the type is uint64. Sums and products go through Unsigned, which wraps.
template <typename T>
Unsigned apply_integer(Fn fn, T x, T y) {
  const auto ux = static_cast<Unsigned>(x);
  const auto uy = static_cast<Unsigned>(y);
  const auto negative = [](T value) { return std::is_signed_v<T> && int64_t(value) < 0; };
  const bool by_minus_one = negative(y) && uy + 1 == 0;
  switch (fn) {
    case Fn::Neg:
      return -ux;
    case Fn::Abs:
      return negative(x) ? -ux : ux;
    case Fn::Sign:
      return negative(x) ? -1 : x != 0;
    case Fn::Floor:
    case Fn::Ceil:
    case Fn::Round:
      return ux;
    case Fn::Not:
      return ~ux;
    case Fn::Add:
      return ux + uy;
    case Fn::Sub:
      return ux - uy;
    case Fn::Mul:
      return ux * uy;
    case Fn::Div:
      return y == 0 ? 0 : by_minus_one ? -ux : Unsigned(x / y);
    case Fn::Pow:
      return negative(y) && ux != 1 && ux + 1 != 0 ? 0 : power(ux, uy);
    case Fn::Min:
      return std::min(x, y);
    case Fn::Max:
      return std::max(x, y);
    case Fn::TruncMod:
      return y == 0 || by_minus_one ? 0 : x % y;
    case Fn::FloorMod: {
      const T rest = y == 0 || by_minus_one ? 0 : x % y;
      return rest != 0 && negative(rest) != negative(y) ? rest + y : rest;
    }
    case Fn::And:
      return ux & uy;
    case Fn::Or:
      return ux | uy;
    case Fn::Xor:
      return ux ^ uy;
    case Fn::ShiftLeft:
      return uy < 64 ? ux << uy : 0;
    case Fn::ShiftRight:
      return uy < 64 ? x >> uy : 0;
    default:
      throw InternalError(fmt::format("{} has no integer form", info(fn).name));
  }
}

template <typename T>
bool compare(Fn fn, T x, T y) {
  return fn == Fn::Equal ? x == y : fn == Fn::Less ? x < y : x <= y;
}

/// The SplitMix64 finaliser (Steele, Lea and Flood, 2014).
Unsigned mix(Unsigned bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

Scalar apply(Fn fn, DType type, DType from, Scalar first, Scalar second, Scalar third) {
  const auto x = static_cast<Unsigned>(first.integer);
  const auto y = static_cast<Unsigned>(second.integer);
  switch (fn) {
    case Fn::Cast:
      return cast(first, from, type);
    case Fn::Detach:
      return first;
    case Fn::Select:
      return first.integer != 0 ? second : third;
    case Fn::IsNan:
      return {.integer = std::isnan(first.real)};
    case Fn::Random:
      return {.real = std::ldexp(mix(mix(y + 1) + x * 0x9e3779b97f4a7c15) >> 40, -24)};
    case Fn::Equal:
    case Fn::Less:
    case Fn::LessEqual:
      return {.integer = is_float(from)       ? compare(fn, first.real, second.real)
                         : from == DType::U64 ? compare(fn, x, y)
                                              : compare(fn, first.integer, second.integer)};
    default:
      break;
  }
  if (is_float(type)) return scalar_of(type, apply_real(fn, first.real, second.real));
  if (fn == Fn::Not && type == DType::Bool) return {.integer = x == 0};
  const Unsigned bits = type == DType::U64 ? apply_integer(fn, x, y)
                                           : apply_integer(fn, first.integer, second.integer);
  return cast({.integer = static_cast<int64_t>(bits)}, DType::I64, type);
}

Scalar evaluate(const Expr& expr, size_t node, const std::vector<Scalar>& values) {
  const ExprNode& own = expr.nodes[node];
  const int arity = info(own.fn).arity;
  if (arity == 0) return own.constant;
  const auto argument = [&](int n) { return n < arity ? values[own.args[n]] : Scalar{}; };
  const DType from = expr.nodes[own.args[arity - 1]].type;
  return apply(own.fn, own.type, from, argument(0), argument(1), argument(2));
}

}  // namespace quiltsim
