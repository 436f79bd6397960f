#include "vertices/map_loops.h"

#include <algorithm>

#include "vertices/families.h"

namespace quiltsim {
namespace {

constexpr int64_t kGuardSetup = 2;       // Clips a row to the part that exists.
constexpr int64_t kHorizontalSteps = 2;  // Folds the lanes of an accumulator into one value.

class Counter {
 public:
  Counter(const Expr& expr, Bytes vector_bytes) : expr_(expr), vector_bytes_(vector_bytes) {
    // Booleans are masks as wide as the data, and there is no arithmetic on single bytes.
    for (const ExprNode& node : expr.nodes) {
      if (node.type == DType::Bool || node.fn == Fn::Constant) continue;
      narrowest_ = std::min(narrowest_, std::max<Bytes>(2, size_of(node.type)));
    }
    lanes = std::max<int64_t>(1, vector_bytes / narrowest_);
  }

  int64_t vectors(DType type) const { return ceil_div(lanes * width(type), vector_bytes_); }

  void add_arithmetic(LoopBody& body, const ExprNode& node) const {
    const FnInfo& fn = info(node.fn);
    if (fn.arity == 0) return;
    const DType from = expr_.nodes[node.args[fn.arity - 1]].type;
    // The accumulate instructions widen as they go, so they run at their input's rate.
    const DType type =
        node.fn == Fn::ReduceSum || node.fn == Fn::Mul || width(from) > width(node.type)
            ? from
            : node.type;
    body.vector += fn.plain * vectors(type);
    const int64_t words = fn.special * ceil_div(lanes * width(type), kWordBytes);
    if (fn.unit == Unit::Divide) body.divide += words;
    if (fn.unit == Unit::Exp) (type == DType::F16 ? body.exp_fp16 : body.exp) += words;
    if (fn.unit == Unit::Root) body.root += words;
    if (fn.unit == Unit::Tanh) body.tanh += words;
  }

  int64_t lanes = 1;

 private:
  Bytes width(DType type) const { return std::max(narrowest_, size_of(type)); }

  const Expr& expr_;
  Bytes vector_bytes_;
  Bytes narrowest_ = 4;
};

}  // namespace

MapLoops compile_loops(const Expr& expr, const std::vector<ReadUse>& reads, AxisSet reduced,
                       int lane_axis, AxisSet row_axes, Bytes vector_bytes) {
  const Counter counter(expr, vector_bytes);
  std::vector<bool> varying_reads;
  for (const ReadUse& read : reads) {
    varying_reads.push_back(reduced.empty() || !(read.axes & reduced).empty());
  }
  const std::vector<bool> varying = varying_nodes(expr, varying_reads);
  const std::vector<int> depths = sweep_depths(expr);
  const auto count = static_cast<int>(expr.nodes.size());
  const auto load_vectors = [&](const ExprNode& node) {
    return reads[node.args[0]].axes.has(lane_axis) ? counter.vectors(node.type) : 1;
  };

  MapLoops loops{.lanes = counter.lanes};
  for (int depth = 0; depth <= std::ranges::max(depths); ++depth) {
    MapLoops::Sweep sweep{.row_setup = kRowSetup};
    std::vector<bool> needed(count);
    for (const auto& [node, per_row] : expr.results) {
      if ((per_row && !reduced.empty()) || depths[node] != depth) continue;
      needed[node] = varying[node];
      sweep.body.stores += counter.vectors(expr.nodes[node].type);
    }
    for (int k = count - 1; k >= 0; --k) {
      const ExprNode& node = expr.nodes[k];
      if (!needed[k] && !(is_reduction(node.fn) && depths[k] == depth + 1)) continue;
      for (int n = 0; n < info(node.fn).arity; ++n) needed[node.args[n]] = varying[node.args[n]];
      counter.add_arithmetic(sweep.body, node);
      if (node.fn != Fn::Load) continue;
      const ReadUse& read = reads[node.args[0]];
      ((read.axes & row_axes).empty() ? sweep.row_setup : sweep.body.loads) += load_vectors(node);
      if (read.guarded) sweep.row_setup += kGuardSetup;
    }
    if (sweep.body.stores + sweep.body.vector > 0) loops.sweeps.push_back(sweep);
  }

  if (reduced.empty()) return loops;
  for (int k = 0; k < count; ++k) {
    const ExprNode& node = expr.nodes[k];
    if (is_reduction(node.fn)) {
      loops.per_result.vector += reduced.has(lane_axis) ? kHorizontalSteps : 0;
    } else if (!varying[k]) {
      counter.add_arithmetic(loops.per_result, node);
      if (node.fn == Fn::Load) loops.per_result.loads += load_vectors(node);
    }
  }
  for (const auto& [node, per_row] : expr.results) {
    if (per_row) loops.per_result.stores += counter.vectors(expr.nodes[node].type);
  }
  return loops;
}

}  // namespace quiltsim
