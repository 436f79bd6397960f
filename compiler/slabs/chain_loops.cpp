#include "compiler/slabs/chain_loops.h"

#include <algorithm>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

Fn reduction_of(const Op& op, size_t output) {
  if (const Expr* expr = expr_of(op)) return expr->nodes[expr->results[output].node].fn;
  const auto* scatter = std::get_if<op::Scatter>(&op.as<op::Compute>()->body);
  return scatter ? scatter->reduction : Fn::ReduceSum;
}

class ChainLoops {
 public:
  ChainLoops(Graph& graph, std::span<const Op* const> ops, const std::set<TensorId>& wanted,
             const Nest::Homes& homes)
      : graph_(graph), ops_(ops), wanted_(wanted), nest_(graph, homes, ops[0]->stamp()) {
    for (const Op* op : ops) cuts_.emplace_back(op->as<op::Compute>()->extents.size());
  }

  void add(const std::vector<SharedAxis>& axes, const Shape& sizes) {
    const std::vector<LoopId> outer = open(axes, sizes, false);
    const std::vector<LoopId> inner = open(axes, sizes, true);
    // With no summed axis cut, every op follows the inner loops, of which there are none.
    const auto is_inside = [&](size_t k) { return summed_ && summed_->axes[k] >= 0; };
    for (size_t k = 0; k < ops_.size(); ++k) {
      if (!is_inside(k)) continue;
      const std::vector<TensorId> slabs = nest_.add(*ops_[k], cuts_[k]);
      summed_->reduced[k] ? accumulate(*ops_[k], slabs, inner[0]) : collect(*ops_[k]);
    }
    close(inner);
    for (size_t k = 0; k < ops_.size(); ++k) {
      if (!is_inside(k)) nest_.add(*ops_[k], cuts_[k]);
      if (!is_inside(k) || summed_->reduced[k]) collect(*ops_[k]);
    }
    close(outer);
  }

 private:
  std::vector<LoopId> open(const std::vector<SharedAxis>& axes, const Shape& sizes, bool summed) {
    std::vector<LoopId> loops;
    for (size_t n = 0; n < axes.size(); ++n) {
      if (sizes[n] == axes[n].extent || axes[n].is_summed() != summed) continue;
      loops.push_back(nest_.open(axes[n].extent, sizes[n]));
      if (summed) summed_ = &axes[n];
      for (size_t k = 0; k < ops_.size(); ++k) {
        if (axes[n].axes[k] >= 0) cuts_[k][axes[n].axes[k]] = loops.back();
      }
    }
    return loops;
  }

  void close(const std::vector<LoopId>& loops) {
    for (size_t n = 0; n < loops.size(); ++n) nest_.close();
  }

  void accumulate(const Op& op, const std::vector<TensorId>& slabs, LoopId loop) {
    Builder& builder = nest_.builder(op);
    for (size_t k = 0; k < slabs.size(); ++k) {
      const Fn reduction = reduction_of(op, k);
      const TensorInfo info = graph_.tensors[slabs[k]];
      const TensorId total = nest_.carry(loop, info, identity_of(reduction, info.type));
      const TensorId next = builder.map(combiner_of(reduction), {total, slabs[k]});
      builder.assign(total, next);
      nest_.replace(op.outputs[k], next);
    }
  }

  void collect(const Op& op) {
    nest_.builder(op);
    for (const TensorId output : op.outputs) {
      if (wanted_.contains(output)) nest_.collect(output);
    }
  }

  Graph& graph_;
  std::span<const Op* const> ops_;
  const std::set<TensorId>& wanted_;
  Nest nest_;
  std::vector<Nest::Cuts> cuts_;
  const SharedAxis* summed_ = nullptr;
};

}  // namespace

void add_chain_loops(Graph& graph, std::span<const Op* const> ops,
                     const std::vector<SharedAxis>& axes, const Shape& sizes,
                     const std::set<TensorId>& wanted, const Nest::Homes& homes) {
  ChainLoops(graph, ops, wanted, homes).add(axes, sizes);
}

}  // namespace quiltsim
