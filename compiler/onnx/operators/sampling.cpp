// Sampling at positions that are computed at run time.

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

struct Sampler {
  std::string_view padding;
  bool aligned = false;
  int64_t taps = 2;
  double size = 0;

  /// Brings a position into the axis as the padding does.
  Val fold(Val x) const {
    const double margin = aligned ? 0 : 0.5;
    const double span = size - 1 + 2 * margin;
    if (padding == "reflection" && span > 0) {
      x = (span - margin) - call(Fn::Abs, call(Fn::FloorMod, x + margin, 2 * span) - span);
    }
    return clamp(x, 0, size - 1);
  }

  Val position(Val coordinate) const {
    return (widened(coordinate) + 1) * ((aligned ? size - 1 : size) / 2) + (aligned ? 0 : -0.5);
  }

  Val tap(Val x, Val number) const {
    if (taps == 1) return call(Fn::Round, padding == "zeros" ? x : fold(x));
    return call(Fn::Floor, x) + (widened(number) + (taps == 2 ? 0.0 : -1.0));
  }

  Val weight(Val x, Val number) const {
    constexpr double kCubic = -0.75;
    const Val at = tap(x, number);
    // Abs has no slope at zero, which would unbalance the taps' gradients at whole positions.
    const Val distance = select(at <= x, x - at, at - x);
    const Val share = taps == 1   ? x.constant(1)
                      : taps == 2 ? 1 - distance
                                  : select(distance <= 1, near_cubic(distance, kCubic),
                                           far_cubic(distance, kCubic));
    return padding == "zeros" ? select(equal(at, fold(at)), share, x.constant(0)) : share;
  }
};

ValueList grid_sample(Node& node) {
  Builder& builder = node.builder;
  const Shape from = builder.shape(node.input_of_rank(0, 3, 5));
  const Shape grid = builder.shape(node.input_of_rank(1, node.rank(0), node.rank(0)));
  const int axes = node.rank(0) - 2;
  require(grid[0] == from[0] && grid.back() == axes, "a grid of shape {} does not suit {}",
          to_string(grid), to_string(from));
  const auto mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  Sampler sampler{node.choice("padding_mode", {"zeros", "border", "reflection"}),
                  node.flag("align_corners"),
                  mode == "nearest"         ? 1
                  : mode.ends_with("cubic") ? 4
                                            : 2};
  const Shape points = part(grid, 1, axes + 1);
  const int64_t plane = element_count(part(from, 2));
  const DType type = node.type(0);

  // Both grow to [batch, 1, points, taps of each axis].
  TensorId flat = builder.scalar(index_type(plane), 0);
  TensorId weights = builder.scalar(type, 1);
  for (int axis = 0; axis < axes; ++axis) {
    sampler.size = static_cast<double>(from[2 + axis]);
    const TensorId coordinates =
        builder.reshape(pick(builder, node.input(1), axes + 1, axes - 1 - axis),
                        joined({from[0], 1, element_count(points)}, Shape(axes, 1)));
    const TensorId numbers = builder.iota(DType::I32, sampler.taps, axis, axes);
    flat = builder.map({coordinates, numbers, flat}, [&](const Vals& v) {
      return v[2] * sampler.size +
             sampler.fold(sampler.tap(sampler.position(v[0]), v[1])).to(v[2].type());
    });
    weights = builder.map({coordinates, numbers, weights}, [&](const Vals& v) {
      return v[2] * sampler.weight(sampler.position(v[0]), v[1]).to(type);
    });
  }
  Shape all = builder.shape(flat);
  all[1] = from[1];
  const int64_t count = element_count(part(all, 2));
  const TensorId samples = gather_along(
      builder, builder.reshape(node.input(0), {from[0], from[1], plane}),
      builder.broadcast(builder.reshape(flat, {from[0], 1, count}), {from[0], from[1], count}), 2);
  const TensorId y =
      builder.reduce({builder.reshape(samples, all), weights}, axes_from(3, all.size()),
                     [&](const Vals& v) { return call(Fn::ReduceSum, v[0] * v[1]).to(type); });
  return builder.reshape(y, joined(part(from, 0, 2), points));
}

ValueList affine_grid(Node& node) {
  Builder& builder = node.builder;
  const Shape sizes = part(node.integers(1), 2);
  const int64_t axes = std::ssize(sizes);
  const Shape theta = builder.shape(node.input_of_rank(0, 3, 3));
  require(theta[1] == axes && theta[2] == axes + 1, "theta has shape {}", to_string(theta));
  const int64_t count = element_count(sizes);
  const Shape strides = row_major_strides(sizes);
  const double margin = node.flag("align_corners") ? 0 : 1;
  builder.mark(Idiom::Positions);
  // Each row is a point's x, y and maybe z in -1 to 1, and then 1.
  const TensorId points = table(builder, node.type(0), {count, axes + 1}, [=](int64_t k) {
    const int64_t axis = axes - 1 - k % (axes + 1);
    if (axis < 0) return 1.0;
    const int64_t position = k / (axes + 1) / strides[axis] % sizes[axis];
    const double span = std::max(static_cast<double>(sizes[axis] - 1) + margin, 1.0);
    return (2 * static_cast<double>(position) + margin) / span - 1;
  });
  return builder.reshape(builder.matmul(points, builder.transpose(node.input(0), {0, 2, 1})),
                         joined(joined({theta[0]}, sizes), {axes}));
}

}  // namespace

Operators sampling_operators() {
  return {{"AffineGrid", affine_grid}, {"GridSample", grid_sample}};
}

}  // namespace quiltsim
