#include "compiler/passes/operand_trace.h"

#include <algorithm>

#include "compiler/graph/editing.h"
#include "compiler/passes/passes.h"

namespace quiltsim {

bool only_rounds(const Op& op) {
  const auto is_step = [](const ExprNode& node) {
    return (node.fn == Fn::Load || node.fn == Fn::Cast) && is_float(node.type) &&
           !is_narrow(node.type);
  };
  const auto* compute = op.as<op::Compute>();
  return expr_of(op) && op.inputs.size() == 1 && op.outputs.size() == 1 &&
         compute->reduced.empty() && compute->reads[0].guards.empty() &&
         std::ranges::all_of(expr_of(op)->nodes, is_step);
}

Read OperandTrace::source(const Op& op, size_t k) const {
  const op::Compute& compute = *op.as<op::Compute>();
  Read read{op.inputs[k], compute.reads[k]};
  simplify(read.access, compute.extents);
  for (;;) {
    const Op& made = maker(read.tensor);
    std::optional<Access> before;
    if (made.is_view()) {
      before = through_view(graph_, made, made.inputs[0], read.access, compute.extents);
    } else if (only_rounds(made)) {
      before = compose(read.access, made.as<op::Compute>()->reads[0]);
    }
    if (!before) return read;
    read = {made.inputs[0], std::move(*before)};
  }
}

const op::Product* contraction_of(const Graph& graph, const Op& op) {
  const auto* compute = op.as<op::Compute>();
  if (!compute || volume(compute->extents, compute->reduced) <= 1 ||
      graph.type(op.outputs[0]) == DType::F64) {
    return nullptr;
  }
  return std::get_if<op::Product>(&compute->body);
}

bool is_lookup(const Op& op) {
  const auto* compute = op.as<op::Compute>();
  return compute && std::holds_alternative<op::Gather>(compute->body);
}

}  // namespace quiltsim
