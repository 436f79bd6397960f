#pragma once

#include "target/expression.h"

namespace quiltsim {

/// The type in which sums and statistics of `type` are held.
inline DType wide_type(DType type) { return is_float(type) ? traits(type).summed_in : DType::F32; }

/// A node of an expression under construction. Arithmetic on these appends nodes.
class Val {
 public:
  Val(Expr& expr, const ExprNode& node) : expr_(&expr), node_(expr.add(node)) {}
  Val(Expr& expr, int32_t node) : expr_(&expr), node_(node) {}
  static Val load(Expr& expr, int32_t read, DType type) {
    return {expr, ExprNode{Fn::Load, type, {read, -1, -1}}};
  }

  int32_t node() const { return node_; }
  DType type() const { return expr_->nodes[node_].type; }
  Expr& expr() const { return *expr_; }
  /// A constant of this value's type.
  Val constant(double value) const;
  /// Converts; nothing if the type is the same.
  Val to(DType type) const;

 private:
  Expr* expr_;
  int32_t node_;
};

/// A function of one argument, or a reduction. Sums of floats give fp32 or wider.
Val call(Fn fn, Val x);
Val call(Fn fn, Val x, Val y);
inline Val call(Fn fn, Val x, double y) { return call(fn, x, x.constant(y)); }
inline Val call(Fn fn, double x, Val y) { return call(fn, y.constant(x), y); }
Val select(Val condition, Val if_true, Val if_false);

template <typename X, typename Y>
concept HasVal = std::is_same_v<X, Val> || std::is_same_v<Y, Val>;

// clang-format off
template <typename X, HasVal<X> Y> Val operator+(X x, Y y) { return call(Fn::Add, x, y); }
template <typename X, HasVal<X> Y> Val operator-(X x, Y y) { return call(Fn::Sub, x, y); }
template <typename X, HasVal<X> Y> Val operator*(X x, Y y) { return call(Fn::Mul, x, y); }
template <typename X, HasVal<X> Y> Val operator/(X x, Y y) { return call(Fn::Div, x, y); }
template <typename X, HasVal<X> Y> Val operator<(X x, Y y) { return call(Fn::Less, x, y); }
template <typename X, HasVal<X> Y> Val operator>(X x, Y y) { return call(Fn::Less, y, x); }
template <typename X, HasVal<X> Y> Val operator<=(X x, Y y) { return call(Fn::LessEqual, x, y); }
template <typename X, HasVal<X> Y> Val operator>=(X x, Y y) { return call(Fn::LessEqual, y, x); }
// clang-format on
inline Val operator-(Val x) { return call(Fn::Neg, x); }

}  // namespace quiltsim
