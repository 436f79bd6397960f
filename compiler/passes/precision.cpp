#include "compiler/passes/precision.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/editing.h"
#include "compiler/passes/wide_values.h"

namespace quiltsim {
namespace {

Scalar saturate(Scalar value, DType from, DType to) {
  Tensor holder(from, {});
  holder.set(0, value);
  return convert(std::move(holder), to).at(0);
}

/// The floats of 8 bits and fewer are codes, and stay as the model has them.
bool is_real(DType type) { return is_float(type) && !is_narrow(type); }

DType chip_type(DType type, std::optional<DType> floats) {
  return is_real(type) ? floats.value_or(type) : type;
}

class ExprRetyper {
 public:
  /// `widest` is the type for a cast to fp64, and with `widens`, reads of 16 bits are raised to
  /// fp32.
  ExprRetyper(const Expr& old, std::optional<DType> floats, DType widest, bool widens)
      : old_(old), floats_(floats), widest_(widest), widens_(widens) {}

  Expr run(const std::vector<DType>& read_types, const std::vector<DType>& result_types) {
    for (const ExprNode& node : old_.nodes) {
      moved_.push_back(node.fn == Fn::Constant ? -1
                       : node.fn == Fn::Load   ? load(node.args[0], read_types[node.args[0]])
                                               : retype(node));
    }
    for (const auto& [node, per_row] : old_.results) {
      expr_.results.push_back({as(node, result_types[expr_.results.size()]), per_row});
    }
    return std::move(expr_);
  }

 private:
  int32_t load(int32_t read, DType type) {
    return Val::load(expr_, read, type).to(widens_ && is_half(type) ? DType::F32 : type).node();
  }

  DType own_type(DType old) const { return old == DType::F64 ? widest_ : chip_type(old, floats_); }
  DType constant_type(DType old) const { return floats_ ? chip_type(old, floats_) : own_type(old); }

  /// An old node's value in `type`. A constant is rounded once, to the type of its user.
  int32_t as(int32_t index, DType type) {
    const ExprNode& node = old_.nodes[index];
    if (node.fn != Fn::Constant) return Val(expr_, moved_[index]).to(type).node();
    return expr_.add({.type = type, .constant = saturate(node.constant, node.type, type)});
  }

  DType natural_type(int32_t index) const {
    return moved_[index] < 0 ? constant_type(old_.nodes[index].type)
                             : expr_.nodes[moved_[index]].type;
  }

  int32_t retype(ExprNode node) {
    if (node.fn == Fn::Cast) {
      const DType type = own_type(node.type);
      return Val(expr_, as(node.args[0], natural_type(node.args[0]))).to(type).node();
    }
    const std::span args(node.args.data(), info(node.fn).arity);
    std::optional<DType> widest;
    for (const int32_t arg : args) {
      const DType type = natural_type(arg);
      if (is_real(type) && (!widest || bits_of(type) > bits_of(*widest))) widest = type;
    }
    const DType common = widest.value_or(DType::F32);
    for (int32_t& arg : args) {
      const DType type = old_.nodes[arg].type;
      arg = as(arg, is_real(type) ? common : type);
    }
    if (is_real(node.type)) {
      node.type = node.fn == Fn::ReduceSum || node.fn == Fn::Random ? wide_type(common) : common;
    }
    return expr_.add(node);
  }

  const Expr& old_;
  std::optional<DType> floats_;
  DType widest_;
  bool widens_;
  Expr expr_;
  std::vector<int32_t> moved_;  ///< For each old node, its new one, or -1 for a constant.
};

Val saturated(Val x, DType half) {
  const double largest = largest_finite(half);
  const Val size = call(Fn::Abs, x);
  const Val overflows = call(Fn::And, size > largest, size <= largest_finite(x.type()));
  return select(overflows, call(Fn::Sign, x) * largest, x).to(half);
}

class GraphRetyper {
 public:
  GraphRetyper(Graph& graph, std::optional<DType> floats)
      : graph_(graph), builder_(graph), floats_(floats) {
    wide_ = floats && is_half(*floats) ? find_wide_values(graph)
                                       : WideValues{Table<TensorId, Width>(graph.tensors.size()),
                                                    std::vector<bool>(graph.ops.size())};
    for (TensorId id(0); graph.tensors.contains(id); ++id.value) {
      DType& type = graph.tensors[id].type;
      old_types_.push_back(type);
      type = wide_.tensors[id] == Width::Narrow ? chip_type(type, floats) : DType::F32;
    }
  }

  void run() {
    size_t position = 0;
    for (Op& op : std::exchange(graph_.ops, {})) {
      builder_.follow(op);
      retype(op, wide_.ops[position++]);
      graph_.ops.push_back(std::move(op));
    }
  }

 private:
  std::vector<DType> types_of(const std::vector<TensorId>& tensors) const {
    std::vector<DType> types;
    for (const TensorId tensor : tensors) types.push_back(graph_.type(tensor));
    return types;
  }

  TensorId narrowed(TensorId tensor) {
    TensorId& half = halves_[tensor];
    if (half.valid()) return half;
    return half = wide_.tensors[tensor] == Width::Exact
                      ? builder_.map({tensor},
                                     [&](const auto& v) { return saturated(v[0], *floats_); })
                      : builder_.cast(tensor, *floats_);
  }

  TensorId operand(const Op& op, size_t k, bool wide) {
    const TensorId tensor = op.inputs[k];
    if (op.as<op::Output>() || !is_real(old_types_[tensor])) return tensor;
    if (op.as<op::Assign>()) return builder_.cast(tensor, graph_.type(op.inputs[0]));
    if (!wide && wide_.tensors[tensor] != Width::Narrow) return narrowed(tensor);
    // A Norm's statistics, and views of them, can also be wider than their users expect.
    if (expr_of(op) || (op.is_view() && !wide)) return tensor;
    return builder_.cast(tensor, wide ? DType::F32 : chip_type(old_types_[tensor], floats_));
  }

  void retype(Op& op, bool wide) {
    auto* compute = op.as<op::Compute>();
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const DType old = old_types_[op.inputs[k]];
      op.inputs[k] = operand(op, k, wide);
      if (compute)
        compute->reads[k].fill = saturate(compute->reads[k].fill, old, graph_.type(op.inputs[k]));
    }
    if (Expr* expr = expr_of(op)) {
      const std::vector<DType> reads = types_of(op.inputs), results = types_of(op.outputs);
      const bool has_double =
          std::ranges::count(reads, DType::F64) + std::ranges::count(results, DType::F64) > 0;
      *expr = ExprRetyper(*expr, wide ? DType::F32 : floats_, has_double ? DType::F64 : DType::F32,
                          wide)
                  .run(reads, results);
    } else if (auto* stored = op.as<op::Stored>(); stored && stored->known) {
      stored->known =
          std::make_shared<const Tensor>(convert(*stored->known, graph_.type(op.outputs[0])));
    } else if (!op.inputs.empty() && !op.outputs.empty()) {
      const DType type = graph_.tensors[op.outputs[0]].type = graph_.type(op.inputs[0]);
      if (op.as<op::Norm>())
        graph_.tensors[op.outputs[1]].type = graph_.tensors[op.outputs[2]].type = wide_type(type);
    }
  }

  Graph& graph_;
  Builder builder_;
  std::optional<DType> floats_;
  WideValues wide_;
  Table<TensorId, DType> old_types_;
  std::map<TensorId, TensorId> halves_;
};

}  // namespace

void set_precision(Graph& graph, std::optional<DType> floats) { GraphRetyper(graph, floats).run(); }

}  // namespace quiltsim
