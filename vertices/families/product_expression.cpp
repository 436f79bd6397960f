#include "vertices/families/product_expression.h"

#include <algorithm>

namespace quiltsim {
namespace {

int32_t converted(Expr& expr, int32_t node, DType type) {
  return expr.nodes[node].type == type ? node : expr.add({Fn::Cast, type, {node, -1, -1}});
}

/// The vector unit has no arithmetic in the narrow types.
DType working_type(const Codings& codings, ProductTypes types) {
  if (!is_float(types.sums)) return types.sums;
  if (!is_narrow(types.operands)) return types.operands;
  return has_scales(codings) ? DType::F32 : DType::F16;
}

}  // namespace

bool has_scales(const Codings& codings) {
  return std::ranges::any_of(codings,
                             [](const Coding& coding) { return coding.scale.has_value(); });
}

Expr sum_of_products(const std::vector<DType>& reads, const Codings& codings, ProductTypes types,
                     DType result) {
  Expr expr;
  const DType working = working_type(codings, types);
  const auto load = [&](int k, DType type) {
    return converted(expr, expr.add({Fn::Load, reads[k], {k, -1, -1}}), type);
  };
  const auto decoded = [&](int operand) {
    const auto [zero_point, scale] = coding_of(codings, operand);
    const DType type = scale && reads[*scale] == DType::F32 ? DType::F32 : working;
    int32_t value = load(operand, type);
    if (zero_point) value = expr.add({Fn::Sub, type, {value, load(*zero_point, type), -1}});
    if (scale) value = expr.add({Fn::Mul, type, {value, load(*scale, type), -1}});
    return converted(expr, value, working);
  };
  const int32_t left = decoded(0), right = decoded(1);
  const DType exact = working == DType::F32 ? working : types.sums;
  const int32_t product = expr.add({Fn::Mul, exact, {left, right, -1}});
  const int32_t sum = expr.add({Fn::ReduceSum, types.sums, {product, -1, -1}});
  expr.results = {{converted(expr, sum, result), true}};
  return expr;
}

Expr sum_of_products(const Problem& problem) {
  std::vector<DType> reads;
  for (const TensorType& input : problem.inputs) reads.push_back(input.type);
  return sum_of_products(reads, problem.product().codings, problem.product_types(),
                         problem.outputs[0]);
}

}  // namespace quiltsim
