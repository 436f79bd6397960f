#include "compiler/passes/wide_values.h"

#include <algorithm>
#include <set>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

bool can_be_wide(DType type) { return type == DType::F32 || type == DType::F64; }

bool uses(const Op& op, Fn fn) {
  return expr_of(op) && std::ranges::count(expr_of(op)->nodes, fn, &ExprNode::fn) > 0;
}

/// A product with a sum of one term is element-wise.
bool is_contraction(const Op& op) {
  const auto* compute = op.as<op::Compute>();
  return compute && std::holds_alternative<op::Product>(compute->body) &&
         volume(compute->extents, compute->reduced) > 1;
}

bool is_layer(const Op& op) {
  return is_contraction(op) || op.as<op::Norm>() || op.as<op::Softmax>();
}

bool takes_angles(const Op& op) { return uses(op, Fn::Sin) || uses(op, Fn::Cos); }

bool squares(const Op& op) {
  const auto* compute = op.as<op::Compute>();
  if (!compute) return false;
  if (op.inputs.size() == 2 && op.inputs[0] == op.inputs[1] &&
      compute->reads[0] == compute->reads[1]) {
    return is_contraction(op) || uses(op, Fn::Mul);
  }
  return expr_of(op) && std::ranges::any_of(expr_of(op)->nodes, [](const ExprNode& node) {
           return node.fn == Fn::Pow || (node.fn == Fn::Mul && node.args[0] == node.args[1]);
         });
}

class Finder {
 public:
  explicit Finder(const Graph& graph)
      : graph_(graph),
        roots_(view_roots(graph)),
        varies_(graph.tensors.size()),
        after_layer_(graph.tensors.size()),
        only_summed_(graph.tensors.size(), true),
        wide_{Table<TensorId, Width>(graph.tensors.size()), std::vector<bool>(graph.ops.size())} {
    for (const Op& op : graph.ops) survey(op);
  }

  WideValues run() && {
    for (size_t k = 0; k < graph_.ops.size(); ++k) spread_forward(k);
    for (size_t k = graph_.ops.size(); k-- > 0;) spread_backward(k);
    narrow_before_views();
    return std::move(wide_);
  }

 private:
  int64_t size(TensorId tensor) const { return element_count(graph_.shape(tensor)); }

  bool is_cast(const Op& op) const { return graph_.idiom(op) == Idiom::Cast && expr_of(op); }

  bool sums_rows(const Op& op) const {
    return (uses(op, Fn::ReduceSum) || (is_contraction(op) && squares(op))) && !op.inputs.empty() &&
           size(op.outputs[0]) < size(op.inputs[0]);
  }

  template <typename Test>
  bool any_float_input(const Op& op, Test test) const {
    return std::ranges::any_of(
        op.inputs, [&](TensorId input) { return is_float(graph_.type(input)) && test(input); });
  }

  bool reads(const Op& op, Width width) const {
    return any_float_input(op, [&](TensorId input) { return wide_.tensors[input] == width; });
  }

  void survey(const Op& op) {
    bool varies = op.as<op::Input>() != nullptr;
    for (const TensorId input : op.inputs) {
      varies = varies || varies_[input];
      if (!op.is_view() && !sums_rows(op)) only_summed_[roots_[input]] = false;
    }
    const bool after_layer = is_layer(op) || any_float_input(op, [&](TensorId input) -> bool {
                               return after_layer_[input];
                             });
    const bool reads_points = std::ranges::any_of(op.inputs, [&](TensorId input) {
      return varies_[input] && !row_sums_.contains(roots_[input]);
    });
    for (const TensorId output : op.outputs) {
      varies_[output] = varies;
      after_layer_[output] = after_layer;
      if (sums_rows(op) || (expr_of(op) && varies && !reads_points)) row_sums_.insert(output);
    }
  }

  bool follows_upcast(const Op& op) const {
    if (is_cast(op)) {
      const DType from = graph_.type(op.inputs[0]);
      if (is_half(from)) return varies_[op.inputs[0]];
    }
    const bool reads_weight =
        is_contraction(op) && any_float_input(op, [&](TensorId input) { return !varies_[input]; });
    return reads(op, Width::Upcast) && !reads_weight;
  }

  bool computes_positions(const Op& op) const {
    if (graph_.idiom(op) == Idiom::Positions) return true;
    if (is_cast(op) && !is_float(graph_.type(op.inputs[0]))) {
      return size_of(graph_.type(op.inputs[0])) > 1;
    }
    return reads(op, Width::Exact) && !is_layer(op) && !any_float_input(op, [&](TensorId input) {
             return varies_[input] && wide_.tensors[input] != Width::Exact;
           });
  }

  bool computes_statistics(const Op& op) const {
    const TensorId result = op.outputs[0];
    if (graph_.idiom(op) == Idiom::Quantisation) return true;
    if (squares(op) && (sums_rows(op) || only_summed_[result])) return true;
    if (op.is_view()) return reads(op, Width::Statistic);
    return expr_of(op) && any_float_input(op, [&](TensorId input) {
             return wide_.tensors[input] == Width::Statistic && size(result) <= size(roots_[input]);
           });
  }

  /// Dividing every element by a constant, such as the root of a head's size, is no such case.
  bool divides_by_count(const Op& op) const {
    return uses(op, Fn::Div) && any_float_input(op, [&](TensorId input) {
             return wide_.tensors[input] == Width::Exact &&
                    (varies_[input] || row_sums_.contains(op.outputs[0]));
           });
  }

  void spread_forward(size_t k) {
    const Op& op = graph_.ops[k];
    if (op.outputs.empty()) return;
    const Width width = follows_upcast(op)        ? Width::Upcast
                        : computes_positions(op)  ? Width::Exact
                        : computes_statistics(op) ? Width::Statistic
                                                  : Width::Narrow;
    const bool keeps = width != Width::Narrow && (width != Width::Exact || !takes_angles(op));
    if (keeps) mark(op.outputs[0], width);
    // A statistic or a count that scales data is used whole, and only the result is rounded.
    const bool scales = expr_of(op) && (reads(op, Width::Statistic) || divides_by_count(op) ||
                                        graph_.idiom(op) == Idiom::Dequantisation);
    const bool is_own_half = is_half(graph_.type(op.outputs[0])) && !is_cast(op);
    wide_.ops[k] = (width != Width::Narrow || scales) && !is_own_half;
  }

  void spread_backward(size_t k) {
    const Op& op = graph_.ops[k];
    if (op.outputs.empty()) return;
    const TensorId result = op.outputs[0];
    const Width width = wide_.tensors[result];
    if (width != Width::Narrow) wide_.ops[k] = true;
    for (const TensorId input : op.inputs) {
      if (!can_be_wide(graph_.type(input))) continue;
      const bool leads_to_angle =
          (takes_angles(op) || width == Width::Exact) && !after_layer_[input];
      if (leads_to_angle) wide_.ops[k] = true;
      if (leads_to_angle ||
          (wide_.ops[k] && !varies_[input] && !is_layer(op) && !after_layer_[input])) {
        mark(input, Width::Exact);
      } else if (width == Width::Statistic && is_per_row(input, result)) {
        mark(input, Width::Statistic);
      }
    }
  }

  /// Such as a mean that is squared and subtracted from a mean of squares.
  bool is_per_row(TensorId input, TensorId result) const {
    return size(input) <= size(result) && row_sums_.contains(roots_[input]);
  }

  /// Narrowing a broadcast would touch every element of it, so its source is narrowed instead.
  void narrow_before_views() {
    Table<TensorId, bool> needed(graph_.tensors.size());
    for (size_t k = graph_.ops.size(); k-- > 0;) {
      const Op& op = graph_.ops[k];
      if (op.is_view() && !needed[op.outputs[0]]) {
        wide_.tensors[op.outputs[0]] = Width::Narrow;
        wide_.ops[k] = false;
      }
      for (const TensorId input : op.inputs) {
        if (wide_.ops[k] || op.as<op::Output>()) needed[input] = true;
      }
    }
  }

  void mark(TensorId tensor, Width width) {
    if (can_be_wide(graph_.type(tensor)) && wide_.tensors[tensor] == Width::Narrow) {
      wide_.tensors[tensor] = width;
    }
  }

  const Graph& graph_;
  const Table<TensorId, TensorId> roots_;
  Table<TensorId, bool> varies_;       ///< It depends on an input.
  Table<TensorId, bool> after_layer_;  ///< It depends on a contraction, a norm or a softmax.
  Table<TensorId, bool> only_summed_;
  std::set<TensorId> row_sums_;  ///< Sums, and element-wise arithmetic on them alone.
  WideValues wide_;
};

}  // namespace

WideValues find_wide_values(const Graph& graph) { return Finder(graph).run(); }

}  // namespace quiltsim
