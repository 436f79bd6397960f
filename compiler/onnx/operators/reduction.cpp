#include "compiler/onnx/operators/open_axes.h"
#include "compiler/onnx/operators/sorting.h"

namespace quiltsim {
namespace {

using Reducer = std::function<TensorId(Builder&, TensorId, AxisSet)>;

TensorId drop_reduced(Node& node, TensorId result, AxisSet axes) {
  return node.flag("keepdims", true) ? result : squeeze(node.builder, result, axes);
}

Lowering reduction(Reducer reducer) {
  return [reducer = std::move(reducer)](Node& node) -> ValueList {
    AxisSet axes = axes_in(node.list("axes", 1).value_or(Shape{}), node.rank(0));
    if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = AxisSet::first(node.rank(0));
    if (!axes.empty()) return drop_reduced(node, reducer(node.builder, node.input(0), axes), axes);
    // A formula still applies to rows of one element.
    node.ignore("keepdims");
    const TensorId rows = unsqueeze(node.builder, node.input(0), 0);
    return node.builder.reshape(reducer(node.builder, rows, AxisSet::of(0)), node.shape(0));
  };
}

Lowering reduction(Fn fn) {
  return [fn](Node& node) {
    return reduction([&](Builder& builder, TensorId x, AxisSet axes) {
      const std::optional<Length> length = node.state.lengths.of(x);
      if (length && axes.has(length->axis))
        x = node.state.lengths.filled(x, identity_of(fn, builder.type(x)));
      return builder.reduce(fn, x, axes);
    })(node);
  };
}

Lowering formula(Val (*of_row)(Val)) {
  return reduction([of_row](Builder& builder, TensorId x, AxisSet axes) {
    return builder.reduce({x}, axes, [&](const Vals& v) { return of_row(v[0]).to(v[0].type()); });
  });
}

Val sum(Val x) { return call(Fn::ReduceSum, x); }

TensorId mean(Builder& builder, TensorId x, AxisSet axes) {
  const int64_t count = volume(builder.shape(x), axes);
  return builder.reduce({x}, axes, [&](const Vals& v) { return row_mean(v[0], count); });
}

TensorId log_sum_exp(Builder& builder, TensorId x, AxisSet axes) {
  const TensorId shift = builder.reduce({x}, axes, [](const Vals& v) {
    const Val peak = call(Fn::Detach, call(Fn::ReduceMax, v[0]));
    return select(call(Fn::Abs, peak) < kInfinity, peak, peak.constant(0));
  });
  const TensorId rest = builder.reduce({x, shift}, axes, [](const Vals& v) {
    return call(Fn::Log, sum(call(Fn::Exp, v[0] - v[1]))).to(v[0].type());
  });
  return builder.map(Fn::Add, {rest, shift});
}

Lowering global_pool(Reducer reducer) {
  return [reducer = std::move(reducer)](Node& node) -> ValueList {
    return reducer(node.builder, node.input_of_rank(0, 3), axes_from(2, node.rank(0)));
  };
}

ValueList global_lp_pool(Node& node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  return node.builder.reduce({node.input_of_rank(0, 3)}, axes_from(2, node.rank(0)),
                             [&](const Vals& v) { return row_norm(v[0], p); });
}

Lowering arg_extreme(Fn fn) {
  return [fn](Node& node) -> ValueList {
    const int axis = node.axis(0);
    require(node.shape(0)[axis] > 0, "the axis is empty");
    const TensorId position =
        position_of_extreme(node.builder, fn, node.input(0), axis, node.flag("select_last_index"));
    return drop_reduced(node, node.builder.cast(position, DType::I64), AxisSet::of(axis));
  };
}

ValueList top_k(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = node.input(0);
  const int axis = node.axis(-1);
  const Extents count = node.opset < 10 ? Extents{{node.integer("k")}} : node.extents(1);
  require(count.shape.size() == 1 && count.shape[0] >= 0, "k is {}", to_string(count.shape));
  node.ignore("sorted");  // Sorted results suit both settings.
  const bool largest = node.flag("largest", true);
  if (count.length || node.state.lengths.is_open(x, axis))
    return top_k_open(node, axis, count, largest);
  const int64_t k = count.shape[0];
  require(k <= node.shape(0)[axis], "k is {}, but the axis has {} elements", k,
          node.shape(0)[axis]);
  const TensorId indices = first_in_order(builder, x, axis, k, largest);
  return {gather_along(builder, x, indices, axis), builder.cast(indices, DType::I64)};
}

Lowering cumulative(Fn fn) {
  return [fn](Node& node) -> ValueList {
    return accumulated(node.builder, fn, node.input(0), axis_in(node.integer(1), node.rank(0)),
                       node.flag("reverse"), node.flag("exclusive"));
  };
}

}  // namespace

// Combines copies shifted by 1, 2, 4, ... (Hillis and Steele, 1986).
TensorId accumulated(Builder& builder, Fn reduction, TensorId x, int axis, bool backwards,
                     bool exclusive) {
  const Shape shape = builder.shape(x);
  const auto shifted = [&](int64_t distance) {
    Access read = Access::identity(shape.size());
    read.dims[axis].offset = backwards ? distance : -distance;
    read.fill = identity_of(reduction, builder.type(x));
    return read;
  };
  if (exclusive)
    x = builder.compute(shape, {}, {shifted(1)}, {x}, [](const Vals& v) { return v[0]; });
  for (int64_t distance = 1; distance < shape[axis]; distance *= 2) {
    x = builder.compute(shape, {}, {Access::identity(shape.size()), shifted(distance)}, {x, x},
                        [&](const Vals& v) { return call(combiner_of(reduction), v[0], v[1]); });
  }
  return x;
}

Val row_norm(Val x, double p) {
  require(p > 0, "p is {}", p);
  if (p == 1) return sum(call(Fn::Abs, x)).to(x.type());
  const Val wide = widened(x);
  if (p == 2) return call(Fn::Sqrt, sum(wide * wide)).to(x.type());
  return call(Fn::Pow, sum(call(Fn::Pow, call(Fn::Abs, wide), p)), 1 / p).to(x.type());
}

TensorId position_of_extreme(Builder& builder, Fn reduction, TensorId x, int axis, bool last) {
  const AxisSet row = AxisSet::of(axis);
  const TensorId extreme = builder.reduce(reduction, x, row);
  return builder.reduce({x, extreme, positions(builder, x, axis)}, row, [&](const Vals& v) {
    return call(last ? Fn::ReduceMax : Fn::ReduceMin,
                select(reaches(v[0], v[1]), v[2], v[2].constant(last ? -1 : kInfinity)));
  });
}

Operators reduction_operators() {
  return {
      {"ArgMax", arg_extreme(Fn::ReduceMax)},
      {"ArgMin", arg_extreme(Fn::ReduceMin)},
      {"CumProd", cumulative(Fn::ReduceProduct)},
      {"CumSum", cumulative(Fn::ReduceSum)},
      {"GlobalAveragePool", marked(Idiom::AveragePool, global_pool(mean))},
      {"GlobalLpPool", marked(Idiom::LpPool, global_lp_pool)},
      {"GlobalMaxPool",
       marked(Idiom::MaxPool, global_pool([](Builder& builder, TensorId x, AxisSet axes) {
                return builder.reduce(Fn::ReduceMax, x, axes);
              }))},
      {"ReduceL1", formula([](Val x) { return row_norm(x, 1); })},
      {"ReduceL2", formula([](Val x) { return row_norm(x, 2); })},
      {"ReduceLogSum", formula([](Val x) { return call(Fn::Log, widened(sum(x))); })},
      {"ReduceLogSumExp", reduction(log_sum_exp), "Floats only"},
      {"ReduceMax", reduction(Fn::ReduceMax)},
      {"ReduceMean", reduction(mean)},
      {"ReduceMin", reduction(Fn::ReduceMin)},
      {"ReduceProd", reduction(Fn::ReduceProduct)},
      {"ReduceSum", reduction(Fn::ReduceSum)},
      {"ReduceSumSquare", formula([](Val x) { return sum(x * x); })},
      {"TopK", top_k},
  };
}

}  // namespace quiltsim
