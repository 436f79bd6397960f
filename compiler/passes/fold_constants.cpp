#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/evaluate.h"
#include "compiler/passes/host_vertex.h"
#include "compiler/passes/passes.h"

namespace quiltsim {
namespace {

constexpr double kMostPoints = 1 << 18;
/// A folded result may be this large even if its inputs are smaller.
constexpr int64_t kSmallElements = 1 << 16;
/// Evaluation recurses through a chain of folds.
constexpr int kLongestChain = 200;

/// An op on constants, evaluated when its first result is asked for.
class Deferred {
 public:
  Deferred(const Graph& graph, Op op, std::vector<op::Stored> inputs) : inputs_(std::move(inputs)) {
    for (auto* tensors : {&op.inputs, &op.outputs}) {
      for (TensorId& tensor : *tensors) tensor = own_.tensors.add(graph.tensors[tensor]);
    }
    own_.ops.push_back(std::move(op));
  }

  const Tensor& result(size_t k) {
    const std::scoped_lock lock(mutex_);
    if (results_.empty()) {
      const Op& op = own_.ops[0];
      std::vector<Tensor> values;
      for (size_t n = 0; n < inputs_.size(); ++n) {
        values.push_back(std::move(evaluate(own_, {inputs_[n], {}, {op.inputs[n]}}, {})[0]));
      }
      results_ = evaluation_points(own_, op) > kMostPoints
                     ? std::vector{evaluate_as_vertex(own_, op, values)}
                     : evaluate(own_, op, values);
    }
    return results_[k];
  }

 private:
  Graph own_;
  std::vector<op::Stored> inputs_;
  std::mutex mutex_;
  std::vector<Tensor> results_;
};

/// The node that `node` merely repeats, as x * 1 does; or -1.
int32_t repeated_argument(const Expr& expr, const ExprNode& node) {
  const auto is = [&](int k, double value) {
    const ExprNode& argument = expr.nodes[node.args[k]];
    return argument.fn == Fn::Constant && argument.type == node.type &&
           argument.constant == scalar_of(node.type, value);
  };
  if (node.fn == Fn::Detach) return node.args[0];
  if ((node.fn == Fn::Mul || node.fn == Fn::Div) && is(1, 1)) return node.args[0];
  if ((node.fn == Fn::Add || node.fn == Fn::Sub) && is(1, 0)) return node.args[0];
  return -1;
}

/// Swaps slow instructions for quick ones where a constant allows it. A division becomes a
/// product only if the inverse is exact.
Expr reduce_strength(const Expr& expr) {
  Expr result{.results = expr.results};
  std::vector<int32_t> places;
  for (ExprNode node : expr.nodes) {
    for (int k = 0; k < info(node.fn).arity; ++k) node.args[k] = places[node.args[k]];
    if ((node.fn == Fn::Pow || node.fn == Fn::Div) && is_float(node.type) &&
        result.nodes[node.args[1]].fn == Fn::Constant) {
      const int32_t base = node.args[0];
      const double constant = result.nodes[node.args[1]].constant.real;
      if (node.fn == Fn::Pow && (constant == 2 || constant == 3)) {
        node = {Fn::Mul, node.type, {base, base, -1}};
        if (constant == 3) node.args[0] = result.add(node);
      } else if (const Scalar inverse = scalar_of(node.type, 1 / constant);
                 node.fn == Fn::Div && std::fma(inverse.real, constant, -1) == 0) {
        node = {
            Fn::Mul, node.type, {base, result.add({.type = node.type, .constant = inverse}), -1}};
      }
    }
    if (node.fn == Fn::Cast && result.nodes[node.args[0]].fn == Fn::Constant) {
      const ExprNode& from = result.nodes[node.args[0]];
      node = {.type = node.type, .constant = cast(from.constant, from.type, node.type)};
    }
    const int32_t repeated = repeated_argument(result, node);
    places.push_back(repeated >= 0 ? repeated : result.add(node));
  }
  for (ExprResult& output : result.results) output.node = places[output.node];
  return result;
}

class Folder {
 public:
  explicit Folder(Graph& graph)
      : graph_(graph), variables_(variables_of(graph)), constants_(graph.tensors.size()) {}

  void add(Op op) {
    if (const auto* stored = op.as<op::Stored>(); stored && !variables_[op.outputs[0]]) {
      constants_[op.outputs[0]] = {*stored};
    }
    if (op.as<op::Compute>() && is_foldable(op)) return fold(op);
    if (expr_of(op)) inline_scalars(op);
    graph_.ops.push_back(std::move(op));
  }

 private:
  struct Constant {
    op::Stored stored;
    int chain = 0;
  };

  int64_t size(TensorId tensor) const { return element_count(graph_.shape(tensor)); }

  bool is_foldable(const Op& op) const {
    int64_t room = kSmallElements;
    for (const TensorId input : op.inputs) {
      if (!constants_[input] || constants_[input]->chain == kLongestChain) return false;
      room = std::max(room, size(input));
    }
    // A model may leave its weights to be quantised, and no tile should do that in every run.
    const bool quantises = expr_of(op) && op.as<op::Compute>()->reduced.empty() &&
                           op.outputs.size() == 1 && is_narrow(graph_.type(op.outputs[0]));
    return (quantises || evaluation_points(graph_, op) <= kMostPoints) &&
           std::ranges::all_of(op.outputs, [&](TensorId output) { return size(output) <= room; });
  }

  void fold(const Op& op) {
    std::vector<op::Stored> inputs;
    int chain = 0;
    std::optional<Place> place;
    bool at_hand = evaluation_points(graph_, op) == 1;
    for (const TensorId input : op.inputs) {
      inputs.push_back(constants_[input]->stored);
      chain = std::max(chain, constants_[input]->chain + 1);
      place = std::max(place, inputs.back().place);
      at_hand = at_hand && inputs.back().known;
    }
    const auto deferred = std::make_shared<Deferred>(graph_, op, std::move(inputs));
    for (size_t k = 0; k < op.outputs.size(); ++k) {
      op::Stored stored{.source = [deferred, k] { return deferred->result(k); }, .place = place};
      if (at_hand) stored.known = std::make_shared<const Tensor>(deferred->result(k));
      constants_[op.outputs[k]] = {stored, chain};
      graph_.ops.push_back({stored, {}, {op.outputs[k]}, op.stamp()});
    }
  }

  void inline_scalars(Op& op) const {
    Expr& expr = *expr_of(op);
    for (ExprNode& node : expr.nodes) {
      if (node.fn != Fn::Load) continue;
      const TensorId input = op.inputs[node.args[0]];
      if (!constants_[input] || !op.as<op::Compute>()->reads[node.args[0]].guards.empty()) continue;
      const op::Stored& stored = constants_[input]->stored;
      if (!stored.source) {
        node = {.type = node.type};
      } else if (stored.known && size(input) == 1) {
        node = {.type = node.type, .constant = convert(*stored.known, node.type).at(0)};
      }
    }
    expr = reduce_strength(expr);
  }

  Graph& graph_;
  Table<TensorId, bool> variables_;
  Table<TensorId, std::optional<Constant>> constants_;
};

}  // namespace

void fold_constants(Graph& graph) {
  Folder folder(graph);
  for (Op& op : std::exchange(graph.ops, {})) folder.add(std::move(op));
}

}  // namespace quiltsim
