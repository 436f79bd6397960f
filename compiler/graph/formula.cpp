#include "compiler/graph/formula.h"

namespace quiltsim {

Val Val::constant(double value) const {
  return {*expr_,
          ExprNode{.fn = Fn::Constant, .type = type(), .constant = scalar_of(type(), value)}};
}

Val Val::to(DType type) const {
  return type == this->type() ? *this : Val(*expr_, ExprNode{Fn::Cast, type, {node_, -1, -1}});
}

Val call(Fn fn, Val x) {
  DType type = fn == Fn::IsNan ? DType::Bool : x.type();
  if (fn == Fn::ReduceSum && is_float(type)) type = wide_type(type);
  return {x.expr(), ExprNode{fn, type, {x.node(), -1, -1}}};
}

Val call(Fn fn, Val x, Val y) {
  const bool compares = fn == Fn::Equal || fn == Fn::Less || fn == Fn::LessEqual;
  const DType type = compares ? DType::Bool : fn == Fn::Random ? DType::F32 : x.type();
  return {x.expr(), ExprNode{fn, type, {x.node(), y.node(), -1}}};
}

Val select(Val condition, Val if_true, Val if_false) {
  return {
      condition.expr(),
      ExprNode{Fn::Select, if_true.type(), {condition.node(), if_true.node(), if_false.node()}}};
}

}  // namespace quiltsim
