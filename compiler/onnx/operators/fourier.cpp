#include <numbers>

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

/// Transforms [.., length, 1 or 2], real or complex, into [.., bins, 2] by a matrix product.
TensorId transform(Builder& builder, TensorId x, bool one_sided, bool inverse) {
  const Shape shape = builder.shape(x);
  const Shape leading = part(shape, 0, shape.size() - 2);
  const int64_t length = shape[shape.size() - 2];
  const int64_t parts = shape.back();
  require(length > 0 && (parts == 1 || parts == 2) && is_float(builder.type(x)),
          "{}{} is no real or complex signal", name_of(builder.type(x)), to_string(shape));
  const int64_t bins = one_sided ? length / 2 + 1 : length;
  const TensorId matrix =
      table(builder, builder.type(x), {length * parts, bins * 2}, [=](int64_t k) {
        const int64_t row = k / (bins * 2);
        const int64_t turns = (row / parts) * (k / 2 % bins) % length;
        const double angle = 2 * std::numbers::pi * static_cast<double>(inverse ? turns : -turns) /
                             static_cast<double>(length);
        // An imaginary input leads by a quarter turn, and an imaginary output lags by one.
        const auto quarters = static_cast<double>(row % parts - k % 2);
        return std::cos(angle + quarters * std::numbers::pi / 2) /
               static_cast<double>(inverse ? length : 1);
      });
  const TensorId rows = builder.reshape(x, joined(leading, {length * parts}));
  return builder.reshape(numpy_matmul(builder, rows, matrix), joined(leading, {bins, 2}));
}

ValueList dft(Node& node) {
  Builder& builder = node.builder;
  const int rank = builder.rank(node.input_of_rank(0, 2));
  const int axis =
      node.opset < 20 ? node.axis(1) : axis_in(node.has(2) ? node.integer(2) : -2, rank);
  require(axis < rank - 1, "the last axis holds the real and imaginary parts");
  const bool one_sided = node.flag("onesided");
  const bool inverse = node.flag("inverse");
  require(!one_sided || !inverse, "a one-sided inverse is not supported");
  Shape added(rank, 0);
  if (node.has(1)) added[axis] = node.integer(1) - node.shape(0)[axis];
  const TensorId x =
      move_axis(builder, builder.pad(node.input(0), Shape(rank, 0), added), axis, -2);
  return move_axis(builder, transform(builder, x, one_sided, inverse), -2, axis);
}

ValueList short_time_transform(Node& node) {
  Builder& builder = node.builder;
  Shape shape = builder.shape(node.input_of_rank(0, 2, 3));
  shape.resize(3, 1);
  const int64_t step = node.integer(1);
  const int64_t length = node.has(3) ? node.integer(3) : element_count(node.shape(2));
  require(step > 0 && length > 0 && length <= shape[1],
          "frames of {} every {} do not suit a signal of {}", length, step, shape[1]);
  const TensorId window = node.has(2) ? builder.reshape(node.input(2), {length})
                                      : builder.full(node.type(0), {length}, 1);
  const Access in_frames{{Index::of(0), Index::of(1) * step + Index::of(2), Index::of(3)}};
  const TensorId frames = builder.compute(
      {shape[0], (shape[1] - length) / step + 1, length, shape[2]}, {},
      {in_frames, {{Index::of(2)}}}, {builder.reshape(node.input(0), shape), window},
      [](const Vals& v) { return v[0] * v[1]; });
  return transform(builder, frames, node.flag("onesided", true), false);
}

}  // namespace

Operators fourier_operators() {
  constexpr std::string_view kNote = "A matrix product, not a fast transform";
  return {{"DFT", dft, kNote}, {"STFT", short_time_transform, kNote}};
}

}  // namespace quiltsim
