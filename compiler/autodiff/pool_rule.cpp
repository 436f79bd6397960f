#include <numeric>

#include "compiler/autodiff/rules.h"
#include "compiler/graph/adjoint.h"

namespace quiltsim {
namespace {

constexpr int64_t kExactInHalf = 2048;

/// Sums each window's `gradient` into the inputs at which `left` equals `right`.
TensorId route(const Backward& backward, const op::Compute& pool, TensorId gradient, TensorId left,
               TensorId right, const Access& right_read) {
  Builder& builder = backward.builder;
  const Access row = broadcast_access(builder.shape(gradient), pool.extents.size());
  Expr expr;
  const Val term = Val::load(expr, 0, builder.type(gradient));
  const Val mark = Val::load(expr, 1, builder.type(left));
  const Val wins = call(Fn::Equal, mark, Val::load(expr, 2, builder.type(right)));
  expr.results.push_back({select(wins, term, term.constant(0)).node()});
  return sum_into(builder, {pool.extents, {}, {row, row, right_read}, expr},
                  {gradient, left, right}, pool.reads[0], backward.input_shape(0));
}

/// 0, 1, 2, ... over the window, in row-major order.
TensorId window_positions(Builder& builder, const op::Compute& pool, DType type) {
  const Shape window = row_shape(pool.extents, AxisSet::first(kMaxRank) - pool.reduced);
  std::vector<double> positions(element_count(window));
  std::iota(positions.begin(), positions.end(), 0.0);
  return builder.constant(Tensor::of_reals(type, window, positions));
}

}  // namespace

bool is_max_pool(const Graph& graph, const Op& op) {
  const auto* compute = op.as<op::Compute>();
  const auto* expr = compute ? std::get_if<Expr>(&compute->body) : nullptr;
  return expr && graph.idiom(op) == Idiom::MaxPool && expr->nodes.size() == 2 &&
         expr->nodes[1].fn == Fn::ReduceMax && expr->results.size() == 1;
}

void max_pool_gradient(const Backward& backward, const op::Compute& pool) {
  Builder& builder = backward.builder;
  const TensorId x = backward.op.inputs[0];
  const TensorId y = backward.op.outputs[0];
  const TensorId gradient = backward.output_gradients[0];
  const int64_t window = volume(pool.extents, pool.reduced);
  // Positions and counts are floats, which the vector unit compares beside the values.
  const DType type = window <= kExactInHalf ? builder.type(x) : wide_type(builder.type(x));
  Sketch sketch(builder, pool.extents, pool.reduced);
  const Val element = sketch.read(x, pool.reads[0]);
  const Val wins = call(Fn::Equal, element, sketch.read(y));

  if (backward.ties == PoolTies::Share) {
    const Val winners = call(Fn::ReduceSum, wins.to(type)).to(element.type());
    const TensorId share = sketch.rows({sketch.read(gradient) / winners})[0];
    backward.give(0, route(backward, pool, share, y, x, pool.reads[0]));
    return;
  }
  // Found in the forward pass, the winner's position is all that must be kept.
  builder.site.pass = Pass::Forward;
  const TensorId positions = window_positions(builder, pool, type);
  const Val position = sketch.read(positions);
  const Val none = position.constant(static_cast<double>(window));
  const TensorId first = sketch.rows({call(Fn::ReduceMin, select(wins, position, none))})[0];
  builder.site.pass = Pass::Backward;
  backward.give(0, route(backward, pool, gradient, first, positions,
                         broadcast_access(builder.shape(positions), pool.extents.size())));
}

}  // namespace quiltsim
