// Reverse-mode differentiation of an expression, over the forward op's own iteration space.

#include <optional>

#include "compiler/autodiff/rules.h"

namespace quiltsim {
namespace {

void accumulate(std::optional<Val>& total, Val term) { total = total ? *total + term : term; }

/// Converts, and skips a round trip through a wider type.
Val convert(Val value, DType type) {
  const ExprNode node = value.expr().nodes[value.node()];
  const bool returns = node.fn == Fn::Cast && value.expr().nodes[node.args[0]].type == type &&
                       size_of(type) <= size_of(node.type);
  return returns ? Val(value.expr(), node.args[0]) : value.to(type);
}

class ExpressionRule {
 public:
  ExpressionRule(const Backward& backward, const op::Compute& compute)
      : backward_(backward),
        compute_(compute),
        expr_(std::get<Expr>(compute.body)),
        sketch_(backward.builder, compute.extents, compute.reduced),
        active_(active_nodes(expr_, backward.wanted)),
        uses_(expr_.nodes.size()),
        values_(expr_.nodes.size()),
        passed_on_(expr_.nodes.size()),
        at_points_(expr_.nodes.size()),
        at_rows_(expr_.nodes.size()) {
    for (const ExprNode& node : expr_.nodes) {
      for (int k = 0; k < info(node.fn).arity; ++k) ++uses_[node.args[k]];
    }
    for (size_t k = 0; k < expr_.results.size(); ++k) {
      const auto [node, per_row] = expr_.results[k];
      ++uses_[node];
      if (const TensorId gradient = backward.output_gradients[k]; gradient.valid()) {
        accumulate((per_row ? at_rows_ : at_points_)[node], sketch_.read(gradient));
      }
      values_[node] = sketch_.read(backward.op.outputs[k]);
    }
  }

  void run() {
    for (auto index = static_cast<int32_t>(expr_.nodes.size()); index-- > 0;) {
      if (!active_[index] || (!at_points_[index] && !at_rows_[index])) continue;
      const Fn fn = expr_.nodes[index].fn;
      if (fn == Fn::Load) {
        give(index);
      } else if (is_reduction(fn)) {
        through_reduction(index);
      } else {
        through_function(index, at_points_);
        through_function(index, at_rows_);
      }
    }
  }

 private:
  using Gradients = std::vector<std::optional<Val>>;

  /// A forward value: read if the op gives it, and otherwise derived again.
  Val value(int32_t index) {
    if (!values_[index]) {
      ExprNode node = expr_.nodes[index];
      for (int k = 0; k < info(node.fn).arity; ++k) node.args[k] = value(node.args[k]).node();
      values_[index] = node.fn == Fn::Load     ? sketch_.read(backward_.op.inputs[node.args[0]],
                                                              compute_.reads[node.args[0]])
                       : is_reduction(node.fn) ? sketch_.settle(sketch_.add(node))
                                               : sketch_.add(node);
    }
    return *values_[index];
  }

  /// A bound within the formula is an activation's, and passes no gradient at a tie. The result
  /// then shows whether the argument passed, so Relu keeps only its output.
  Val through_bound(int32_t index, int k, Val gradient) {
    const ExprNode& node = expr_.nodes[index];
    const Val result = passed_on_[index] ? *passed_on_[index] : value(index);
    const Val bound = value(node.args[1 - k]);
    if (uses_[node.args[k]] == 1) passed_on_[node.args[k]] = result;
    return select(node.fn == Fn::Max ? result > bound : result < bound, gradient,
                  gradient.constant(0));
  }

  void through_function(int32_t index, Gradients& gradients) {
    if (!gradients[index]) return;
    const Val gradient = *gradients[index];
    const ExprNode& node = expr_.nodes[index];
    const NodeValues values{[&] { return value(index); },
                            [&](int k) { return value(node.args[k]); }};
    for (int k = 0; k < info(node.fn).arity; ++k) {
      const int32_t argument = node.args[k];
      if (!active_[argument]) continue;
      const bool bounds = (node.fn == Fn::Max || node.fn == Fn::Min) &&
                          expr_.nodes[node.args[1 - k]].fn == Fn::Constant;
      accumulate(gradients[argument], node.fn == Fn::Cast
                                          ? convert(gradient, expr_.nodes[argument].type)
                                      : bounds ? through_bound(index, k, gradient)
                                               : chain(node.fn, k, gradient, values));
    }
  }

  Val count(Val condition, DType type) {
    return call(Fn::ReduceSum, condition.to(wide_type(type))).to(type);
  }

  /// The product of the other elements of the row, without dividing by a zero.
  Val other_factors(Val x) {
    const Val is_zero = call(Fn::Equal, x, 0.0);
    const Val factor = select(is_zero, x.constant(1), x);
    const Val product = sketch_.settle(call(Fn::ReduceProduct, factor));
    const Val zeros = sketch_.settle(count(is_zero, x.type()));
    return select(call(Fn::Equal, zeros, is_zero.to(x.type())), product / factor, x.constant(0));
  }

  void through_reduction(int32_t index) {
    const ExprNode& node = expr_.nodes[index];
    std::optional<Val> total = at_rows_[index];
    if (at_points_[index]) {
      accumulate(total, sketch_.settle(call(Fn::ReduceSum, *at_points_[index]).to(node.type)));
    }
    const int32_t argument = node.args[0];
    Val term = convert(*total, expr_.nodes[argument].type);
    if (node.fn == Fn::ReduceProduct) {
      term = term * other_factors(value(argument));
    } else if (node.fn != Fn::ReduceSum) {  // Ties share the gradient, as in torch.amax.
      const Val extreme = value(index);
      const Val wins = call(Fn::Equal, value(argument), extreme);
      const Val share = sketch_.settle(term / count(wins, node.type));
      term = select(wins, share, term.constant(0));
    }
    accumulate(at_points_[argument], term);
  }

  void give(int32_t index) {
    const int32_t input = expr_.nodes[index].args[0];
    const Access& read = compute_.reads[input];
    const Shape shape = backward_.input_shape(input);
    if (at_points_[index])
      backward_.give(input, sketch_.sum_points(*at_points_[index], read, shape));
    if (at_rows_[index]) backward_.give(input, sketch_.sum_rows(*at_rows_[index], read, shape));
  }

  const Backward& backward_;
  const op::Compute& compute_;
  const Expr& expr_;
  Sketch sketch_;
  std::vector<bool> active_;
  std::vector<int> uses_;
  std::vector<std::optional<Val>> values_;
  /// A later value that equals the node's wherever the node's gradient is not zero.
  std::vector<std::optional<Val>> passed_on_;
  Gradients at_points_;  ///< Terms that count at every point.
  Gradients at_rows_;    ///< Terms that count once for each row.
};

}  // namespace

void expression_gradient(const Backward& backward, const op::Compute& compute) {
  ExpressionRule(backward, compute).run();
}

}  // namespace quiltsim
