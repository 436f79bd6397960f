#include "compiler/passes/precision.h"

#include <algorithm>
#include <utility>

#include "compiler/graph/builder.h"

namespace quiltsim {
namespace {

Scalar saturate(Scalar value, DType from, DType to) {
  Tensor holder(from, {});
  holder.set(0, value);
  return convert(std::move(holder), to).at(0);
}

DType chip_type(DType type, std::optional<DType> floats) {
  if (!is_float(type)) return type;
  return floats.value_or(type) == DType::F16 ? DType::F16 : DType::F32;
}

class ExprRetyper {
 public:
  ExprRetyper(const Expr& old, std::optional<DType> floats) : old_(old), floats_(floats) {}

  Expr run(const std::vector<DType>& read_types) {
    for (const ExprNode& node : old_.nodes) {
      moved_.push_back(node.fn == Fn::Constant ? -1
                       : node.fn == Fn::Load
                           ? Val::load(expr_, node.args[0], read_types[node.args[0]]).node()
                           : retype(node));
    }
    for (const auto& [node, per_row] : old_.results) {
      expr_.results.push_back({as(node, chip_type(old_.nodes[node].type, floats_)), per_row});
    }
    return std::move(expr_);
  }

 private:
  /// An old node's value in `type`. A constant is rounded once, to the type of its user.
  int32_t as(int32_t index, DType type) {
    const ExprNode& node = old_.nodes[index];
    if (node.fn != Fn::Constant) return Val(expr_, moved_[index]).to(type).node();
    return expr_.add({.type = type, .constant = saturate(node.constant, node.type, type)});
  }

  DType natural_type(int32_t index) const {
    return moved_[index] < 0 ? chip_type(old_.nodes[index].type, floats_)
                             : expr_.nodes[moved_[index]].type;
  }

  int32_t retype(ExprNode node) {
    if (node.fn == Fn::Cast) {
      const DType type = node.type == DType::F64 ? DType::F32 : chip_type(node.type, floats_);
      return Val(expr_, as(node.args[0], natural_type(node.args[0]))).to(type).node();
    }
    const std::span args(node.args.data(), info(node.fn).arity);
    const bool wide =
        std::ranges::any_of(args, [&](int32_t arg) { return natural_type(arg) == DType::F32; });
    const DType common = wide ? DType::F32 : DType::F16;
    for (int32_t& arg : args) {
      const DType type = old_.nodes[arg].type;
      arg = as(arg, is_float(type) ? common : type);
    }
    if (is_float(node.type)) {
      node.type = node.fn == Fn::ReduceSum || node.fn == Fn::Random ? DType::F32 : common;
    }
    return expr_.add(node);
  }

  const Expr& old_;
  std::optional<DType> floats_;
  Expr expr_;
  std::vector<int32_t> moved_;  ///< For each old node, its new one, or -1 for a constant.
};

}  // namespace

void set_precision(Graph& graph, std::optional<DType> floats) {
  Table<TensorId, DType> old_types;
  for (TensorInfo& tensor : graph.tensors) {
    old_types.push_back(std::exchange(tensor.type, chip_type(tensor.type, floats)));
  }
  Builder builder(graph);
  for (Op& op : std::exchange(graph.ops, {})) {
    auto* compute = op.as<op::Compute>();
    auto* expr = compute ? std::get_if<Expr>(&compute->body) : nullptr;
    // Only a Norm's statistics, and views of them, can be wider than their users expect.
    const bool takes_any_type = expr || op.is_view() || op.as<op::Output>();
    builder.origin = op.origin;
    std::vector<DType> types;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const DType old = old_types[op.inputs[k]];
      if (!takes_any_type) op.inputs[k] = builder.cast(op.inputs[k], chip_type(old, floats));
      types.push_back(graph.type(op.inputs[k]));
      if (compute) compute->reads[k].fill = saturate(compute->reads[k].fill, old, types[k]);
    }
    if (expr) {
      *expr = ExprRetyper(*expr, floats).run(types);
    } else if (op.is_view()) {
      graph.tensors[op.outputs[0]].type = types[0];
    } else if (op.as<op::Norm>()) {
      graph.tensors[op.outputs[1]].type = graph.tensors[op.outputs[2]].type = DType::F32;
    } else if (auto* stored = op.as<op::Stored>(); stored && stored->known) {
      stored->known =
          std::make_shared<const Tensor>(convert(*stored->known, graph.type(op.outputs[0])));
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace quiltsim
