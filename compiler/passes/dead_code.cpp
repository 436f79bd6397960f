#include <algorithm>

#include "compiler/graph/editing.h"
#include "compiler/passes/passes.h"

namespace quiltsim {

void remove_dead_code(Graph& graph) {
  Table<TensorId, bool> needed(graph.tensors.size());
  const auto is_needed = [&](TensorId tensor) -> bool { return needed[tensor]; };
  // An unused input stays, since the user still supplies it.
  const auto is_dead = [&](const Op& op) {
    return !op.has_effect() && !op.as<op::Input>() && std::ranges::none_of(op.outputs, is_needed);
  };
  for (auto op = graph.ops.rbegin(); op != graph.ops.rend(); ++op) {
    if (is_dead(*op)) continue;
    if (Expr* expr = expr_of(*op)) {
      for (auto k = std::ssize(op->outputs) - 1; k >= 0; --k) {
        if (needed[op->outputs[k]]) continue;
        op->outputs.erase(op->outputs.begin() + k);
        expr->results.erase(expr->results.begin() + k);
      }
      prune(*op);
    }
    for (const TensorId input : op->inputs) needed[input] = true;
  }
  std::erase_if(graph.ops, is_dead);
}

}  // namespace quiltsim
