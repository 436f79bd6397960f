// The derivative of each element-wise function.

#include <cmath>
#include <numbers>

#include "compiler/autodiff/rules.h"

namespace quiltsim {
namespace {

Val square(Val x) { return x * x; }

Val chain_unary(Fn fn, Val g, const NodeValues& values) {
  const auto x = [&] { return values.argument(0); };
  const auto& y = values.result;
  switch (fn) {
    case Fn::Neg:
      return -g;
    case Fn::Abs:
      return g * call(Fn::Sign, x());
    case Fn::Sqrt:
      // Zero at zero, as for PyTorch's norms, which exporters spell in many ways.
      return select(call(Fn::Equal, y(), 0.0), g.constant(0), g * 0.5 / y());
    case Fn::Rsqrt:
      return g * -0.5 * y() * square(y());
    case Fn::Exp:
      return g * y();
    case Fn::Expm1:
      return g * (y() + 1);
    case Fn::Log:
      return g / x();
    case Fn::Log1p:
      return g / (x() + 1);
    case Fn::Tanh:
      return g * (1 - square(y()));
    case Fn::Sigmoid:
      return g * y() * (1 - y());
    case Fn::Erf:
      return g * (call(Fn::Exp, -square(x())) * (2 * std::numbers::inv_sqrtpi));
    case Fn::Sin:
      return g * call(Fn::Cos, x());
    case Fn::Cos:
      return -g * call(Fn::Sin, x());
    case Fn::Tan:
      return g * (square(y()) + 1);
    case Fn::Asin:
      return g * call(Fn::Rsqrt, 1 - square(x()));
    case Fn::Acos:
      return -g * call(Fn::Rsqrt, 1 - square(x()));
    case Fn::Atan:
      return g / (square(x()) + 1);
    case Fn::Sinh:
      return g * call(Fn::Cosh, x());
    case Fn::Cosh:
      return g * call(Fn::Sinh, x());
    case Fn::Asinh:
      return g * call(Fn::Rsqrt, square(x()) + 1);
    case Fn::Acosh:
      return g * call(Fn::Rsqrt, square(x()) - 1);
    case Fn::Atanh:
      return g / (1 - square(x()));
    default:
      throw InternalError(fmt::format("{} has no derivative", info(fn).name));
  }
}

Val chain_power(int k, Val g, const NodeValues& values) {
  const Val base = values.argument(0);
  const Val zero = g.constant(0);
  if (k == 1) {
    return select(call(Fn::Equal, base, 0.0), zero, g * values.result() * call(Fn::Log, base));
  }
  const Val exponent = values.argument(1);
  const ExprNode node = exponent.expr().nodes[exponent.node()];
  if (node.fn == Fn::Constant && node.constant.real == 2) return g * base * 2;
  if (node.fn == Fn::Constant && node.constant.real == 3) return g * square(base) * 3;
  // A root has no slope at zero, like Sqrt.
  const Val flat = call(Fn::Or, call(Fn::Equal, exponent, 0.0),
                        call(Fn::And, call(Fn::Equal, base, 0.0), exponent < 1));
  return select(flat, zero, g * exponent * call(Fn::Pow, base, exponent - 1));
}

/// Equal arguments take half each, as in torch.maximum.
Val chain_extreme(Fn fn, int k, Val g, const NodeValues& values) {
  const Val own = values.argument(k);
  const Val other = values.argument(1 - k);
  const Val loses = fn == Fn::Max ? own < other : own > other;
  return select(loses, g.constant(0), select(call(Fn::Equal, own, other), g * 0.5, g));
}

}  // namespace

Val chain(Fn fn, int k, Val g, const NodeValues& values) {
  const auto& x = values.argument;
  switch (fn) {
    case Fn::Add:
      return g;
    case Fn::Sub:
      return k == 0 ? g : -g;
    case Fn::Mul:
      return g * x(1 - k);
    case Fn::Div: {
      const Val quotient = g / x(1);
      return k == 0 ? quotient : -quotient * values.result();
    }
    case Fn::Pow:
      return chain_power(k, g, values);
    case Fn::Min:
    case Fn::Max:
      return chain_extreme(fn, k, g, values);
    case Fn::FloorMod:
    case Fn::TruncMod: {
      if (k == 0) return g;
      const Val dividend = x(0);
      const Val multiple = dividend - values.result();
      return -g * call(Fn::Round, multiple / x(1));
    }
    case Fn::Select:
      return k == 1 ? select(x(0), g, g.constant(0)) : select(x(0), g.constant(0), g);
    default:
      return chain_unary(fn, g, values);
  }
}

std::vector<bool> active_nodes(const Expr& expr, const std::vector<bool>& active_reads) {
  std::vector<bool> active;
  for (const ExprNode& node : expr.nodes) {
    bool flows = node.fn == Fn::Load && active_reads[node.args[0]];
    for (int k = 0; k < info(node.fn).arity; ++k) flows = flows || active[node.args[k]];
    const bool flat = node.fn == Fn::Detach || (node.fn >= Fn::Sign && node.fn <= Fn::Round);
    active.push_back(flows && is_float(node.type) && !is_narrow(node.type) && !flat);
  }
  return active;
}

}  // namespace quiltsim
