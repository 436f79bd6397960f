#include "compiler/slabs/value_bounds.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/evaluate.h"

namespace quiltsim {
namespace {

/// No mask takes more ops than this to make.
constexpr int kDeepest = 64;

Bounds anything(DType type) {
  return type == DType::Bool ? Bounds{0, 1} : Bounds{-HUGE_VAL, HUGE_VAL, false};
}

Bounds exactly(Scalar scalar, DType type) {
  const double value = is_float(type) ? scalar.real : static_cast<double>(scalar.integer);
  // A double holds no larger integer exactly.
  const bool is_exact = is_float(type) ? !std::isnan(value) : std::abs(value) < 0x1p53;
  return is_exact ? Bounds{value, value} : anything(type);
}

Bounds either(Bounds one, Bounds other) {
  return {std::min(one.low, other.low), std::max(one.high, other.high),
          one.certain && other.certain};
}

Bounds truth(bool always, bool never, bool certain) {
  return {certain && always ? 1.0 : 0.0, certain && never ? 0.0 : 1.0};
}

/// What a type makes of real numbers within the bounds.
Bounds rounded(Bounds bounds, DType type) {
  if (type == DType::Bool)
    return truth(bounds.low > 0 || bounds.high < 0, bounds.low == 0 && bounds.high == 0,
                 bounds.certain);
  if (is_narrow(type)) return anything(type);
  if (is_float(type))
    return {scalar_of(type, bounds.low).real, scalar_of(type, bounds.high).real, bounds.certain};
  // An integer wraps round, so both ends must lie within its range.
  const auto holds = [&](double value) {
    return std::abs(value) < 0x1p53 &&
           exactly(scalar_of(type, value), type).low == std::trunc(value);
  };
  return holds(bounds.low) && holds(bounds.high)
             ? Bounds{std::trunc(bounds.low), std::trunc(bounds.high), bounds.certain}
             : anything(type);
}

/// For a function whose extremes lie at the ends of its arguments.
template <typename Function>
Bounds at_corners(Bounds a, Bounds b, Function function) {
  const std::array ends = {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low),
                           function(a.high, b.high)};
  if (std::ranges::any_of(ends, [](double end) { return std::isnan(end); }))
    return anything(DType::F64);
  return {std::ranges::min(ends), std::ranges::max(ends), a.certain && b.certain};
}

/// Before it is rounded to the node's type.
Bounds of_function(const ExprNode& node, Bounds a, Bounds b, Bounds c) {
  const bool certain = a.certain && b.certain, logical = node.type == DType::Bool;
  switch (node.fn) {
    case Fn::Cast:
    case Fn::Detach:
      return a;
    case Fn::Neg:
      return {-a.high, -a.low, a.certain};
    case Fn::Tanh:
      return {-1, 1, false};
    case Fn::Add:
      if (a.high == -HUGE_VAL || b.high == -HUGE_VAL) return {-HUGE_VAL, -HUGE_VAL, certain};
      return at_corners(a, b, std::plus());
    case Fn::Sub:
      return at_corners(a, b, std::minus());
    case Fn::Mul:
      return at_corners(a, b, std::multiplies());
    case Fn::Div:
      return b.low > 0 ? at_corners(a, b, std::divides()) : anything(node.type);
    case Fn::Min:
      return {std::min(a.low, b.low), std::min(a.high, b.high), certain};
    case Fn::Max:
      return {std::max(a.low, b.low), std::max(a.high, b.high), certain};
    case Fn::Not:
      return logical ? Bounds{1 - a.high, 1 - a.low} : anything(node.type);
    case Fn::And:
      return logical ? Bounds{a.low * b.low, a.high * b.high} : anything(node.type);
    case Fn::Or:
      return logical ? Bounds{std::max(a.low, b.low), std::max(a.high, b.high)}
                     : anything(node.type);
    case Fn::Equal:
      return truth(a.low == b.high && a.high == b.low, a.high < b.low || b.high < a.low, certain);
    case Fn::Less:
      return truth(a.high < b.low, a.low >= b.high, certain);
    case Fn::LessEqual:
      return truth(a.high <= b.low, a.low > b.high, certain);
    case Fn::Select:
      return a.low == 1 ? b : a.high == 0 ? c : either(b, c);
    default:
      return anything(node.type);
  }
}

}  // namespace

ValueBounds::ValueBounds(const Graph& graph)
    : graph_(graph), makers_(producers(graph)), variables_(variables_of(graph)) {}

Bounds ValueBounds::find(TensorId tensor, const std::vector<Interval>& box, int depth) {
  const Op& op = graph_.ops[makers_[tensor]];
  const auto* compute = op.as<op::Compute>();
  if (compute && std::holds_alternative<op::Product>(compute->body) &&
      is_float(graph_.type(tensor)))
    return {-kLargestProduct, kLargestProduct, false};
  const auto* stored = op.as<op::Stored>();
  if (stored ? stored->external || variables_[tensor]
             : !expr_of(op) || !compute->reduced.empty() || depth == kDeepest)
    return anything(graph_.type(tensor));

  Shape ends;
  for (const auto& [low, high] : box) ends.insert(ends.end(), {low, high});
  if (const auto known = found_.find({tensor, ends}); known != found_.end()) return known->second;
  const Bounds bounds = stored ? of_stored(op, box) : of_result(op, tensor, box, depth);
  return found_[{tensor, ends}] = bounds;
}

Bounds ValueBounds::of_stored(const Op& op, const std::vector<Interval>& box) {
  const auto [place, is_new] = values_.try_emplace(op.outputs[0]);
  if (is_new) place->second = std::move(evaluate(graph_, op, {})[0]);
  const Tensor& values = place->second;
  const Shape strides = row_major_strides(values.shape);
  const Bytes size = size_of(values.type);
  Shape rows;
  for (const Interval& side : box) rows.push_back(side.size());
  const int64_t length = rows.empty() ? 1 : std::exchange(rows.back(), 1);
  Bounds bounds{HUGE_VAL, -HUGE_VAL};
  Shape row(rows.size());
  do {
    int64_t first = 0;
    for (size_t dim = 0; dim < box.size(); ++dim) first += (box[dim].low + row[dim]) * strides[dim];
    // Most of a mask's rows are of one value.
    const std::byte* bytes = &values.bytes[first * size];
    const bool is_even = std::memcmp(bytes, bytes + size, (length - 1) * size) == 0;
    for (int64_t k = 0; k < (is_even ? 1 : length); ++k)
      bounds = either(bounds, exactly(values.at(first + k), values.type));
  } while ((values.type != DType::Bool || bounds.low == bounds.high) && advance(row, rows));
  return bounds;
}

Bounds ValueBounds::of_result(const Op& op, TensorId result, const std::vector<Interval>& box,
                              int depth) {
  const Expr& expr = *expr_of(op);
  std::vector<Bounds> nodes;
  for (const ExprNode& node : expr.nodes) {
    if (node.fn == Fn::Constant) {
      nodes.push_back(exactly(node.constant, node.type));
    } else if (node.fn != Fn::Load) {
      std::array<Bounds, 3> args;
      for (int k = 0; k < info(node.fn).arity; ++k) args[k] = nodes[node.args[k]];
      nodes.push_back(rounded(of_function(node, args[0], args[1], args[2]), node.type));
    } else if (const Access& read = op.as<op::Compute>()->reads[node.args[0]];
               read.guards.empty()) {
      const TensorId input = op.inputs[node.args[0]];
      const std::vector<Interval> ranges = read.ranges(box);
      std::vector<Interval> part = box_of(graph_.shape(input));
      for (size_t dim = 0; dim < part.size(); ++dim) {
        const auto [low, high] = range_of(read.dims[dim], ranges);
        part[dim] = {std::max<int64_t>(low, 0), std::min(high, part[dim].high)};
      }
      nodes.push_back(find(input, part, depth + 1));
    } else {
      nodes.push_back(anything(node.type));
    }
  }
  return nodes[expr.results[std::ranges::find(op.outputs, result) - op.outputs.begin()].node];
}

}  // namespace quiltsim
