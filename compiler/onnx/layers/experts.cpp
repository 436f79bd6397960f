#include "compiler/onnx/layers/experts.h"

#include "compiler/onnx/operators/common.h"
#include "compiler/onnx/operators/sorting.h"

namespace quiltsim {
namespace {

/// Each route's row among all the groups' rows, and each group's expert.
struct Seating {
  TensorId rows, experts;
};

/// `chosen` lists each route's expert. An expert's routes fill whole groups, in order.
Seating seat(Builder& builder, TensorId chosen, int64_t experts, int64_t groups, int64_t size) {
  const DType type = builder.type(chosen);
  const int64_t routes = builder.shape(chosen)[0];
  if (size == 1) return {builder.iota(type, routes), chosen};
  const auto rows = static_cast<double>(size);
  const TensorId takes = builder.map({unsqueeze(builder, chosen, 1), builder.iota(type, experts)},
                                     [&](const Vals& v) { return equal(v[0], v[1]).to(type); });
  const TensorId taken = accumulated(builder, Fn::ReduceSum, takes, 0);
  const TensorId needed = builder.map({pick(builder, taken, 0, routes - 1)},
                                      [&](const Vals& v) { return (v[0] + (rows - 1)) / rows; });
  const TensorId ends = accumulated(builder, Fn::ReduceSum, needed, 0);
  const TensorId places = builder.reduce(
      {takes, taken, ends, needed}, AxisSet::of(1),
      [&](const Vals& v) { return call(Fn::ReduceSum, v[0] * ((v[2] - v[3]) * rows + v[1] - 1)); });
  const TensorId owners =
      builder.reduce({builder.iota(type, groups, 0, 2), ends}, AxisSet::of(1), [&](const Vals& v) {
        return call(Fn::Min, call(Fn::ReduceSum, (v[1] <= v[0]).to(type)),
                    static_cast<double>(experts - 1));
      });
  return {flatten(builder, places), flatten(builder, owners)};
}

/// Without `owners`, group k has expert k.
ExpertLinear linear_of(Builder& builder, TensorId owners) {
  return [&builder, owners](TensorId x, TensorId weights, TensorId bias) {
    const auto own = [&](TensorId all) {
      return owners.valid() ? builder.gather(all, owners, 0) : all;
    };
    const TensorId y = builder.matmul(x, builder.transpose(own(weights), {0, 2, 1}));
    return bias.valid() ? builder.map(Fn::Add, {y, unsqueeze(builder, own(bias), 1)}) : y;
  };
}

}  // namespace

Routes route_tokens(Builder& builder, TensorId logits, int64_t count, bool normalises) {
  const int64_t experts = builder.shape(logits)[1];
  require(count > 0 && count <= experts, "a token cannot take {} of {} experts", count, experts);
  const op::Softmax rows{AxisSet::of(1)};
  const TensorId chosen = first_in_order(builder, logits, 1, count, true);
  return {chosen, normalises ? builder.softmax(rows, gather_along(builder, logits, chosen, 1))
                             : gather_along(builder, builder.softmax(rows, logits), chosen, 1)};
}

TensorId mix_experts(Builder& builder, TensorId x, const Routes& routes, int64_t experts,
                     const Expert& expert) {
  return mix_groups(builder, x, routes, experts, false, [&](TensorId groups, TensorId owners) {
    return expert(groups, linear_of(builder, owners));
  });
}

TensorId mix_groups(Builder& builder, TensorId x, const Routes& routes, int64_t experts,
                    bool spares_weights, const GroupedExperts& apply) {
  const Shape taken = builder.shape(routes.experts);
  const int64_t tokens = taken[0], count = element_count(taken);
  const int64_t size = std::max<int64_t>(1, count / experts);
  const int64_t groups = (count + experts * (size - 1)) / size;
  const DType type = builder.type(routes.experts);
  const TensorId senders = builder.broadcast(builder.iota(type, tokens, 0, 2), taken);
  TensorId results, rows;
  if (groups < experts || (!spares_weights && 2 * groups * size < experts * tokens)) {
    const Seating seating = seat(builder, flatten(builder, routes.experts), experts, groups, size);
    TensorId seated = flatten(builder, senders);
    if (size > 1) {
      seated = scatter_along(builder, builder.full(type, {groups * size}, 0), seating.rows, seated,
                             0, Fn::ReduceMax);
    }
    results = apply(builder.gather(x, builder.reshape(seated, {groups, size}), 0), seating.experts);
    if (size > 1) rows = builder.reshape(seating.rows, taken);
  } else {
    results = apply(unsqueeze(builder, x, 0), {});
    rows = builder.map({routes.experts, senders},
                       [&](const Vals& v) { return v[0] * static_cast<double>(tokens) + v[1]; });
  }
  const Shape shape = builder.shape(results);
  results = rows.valid()
                ? builder.gather(builder.reshape(results, {shape[0] * shape[1], shape[2]}), rows, 0)
                : builder.reshape(results, joined(taken, {shape[2]}));
  const TensorId sums = builder.reduce(
      {results, unsqueeze(builder, routes.shares, 2)}, AxisSet::of(1),
      [](const Vals& v) { return call(Fn::ReduceSum, v[0] * v[1]).to(v[0].type()); });
  return builder.reshape(sums, {tokens, shape[2]});
}

}  // namespace quiltsim
