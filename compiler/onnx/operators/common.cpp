#include "compiler/onnx/operators/common.h"

namespace quiltsim {

Val to_small_float(Val x, DType type, bool saturates, int64_t opset) {
  if (!is_float(x.type()) || is_narrow(x.type())) x = widened(x);
  if (!saturates) return x.to(type);
  const double largest = largest_finite(type);
  const Val inside = clamp(x, -largest, largest);
  // Until opset 24, the types with no -0 took infinities to NaN.
  const bool keeps_infinity = opset < 24 && (type == DType::E4M3Fnuz || type == DType::E5M2Fnuz);
  return (keeps_infinity ? select(call(Fn::Abs, x) < kInfinity, inside, x) : inside).to(type);
}

Val row_mean(Val x, int64_t count) {
  const Val total = call(Fn::ReduceSum, x);
  const auto divisor = static_cast<double>(count);
  return (is_float(x.type()) ? total * (1 / divisor) : total / divisor).to(x.type());
}

Shape part(const Shape& shape, size_t first, size_t last) {
  last = std::min(last, shape.size());
  return {shape.begin() + std::min(first, last), shape.begin() + last};
}

Shape all_axes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

TensorId squeeze(Builder& builder, TensorId x, AxisSet axes) {
  const Shape from = builder.shape(x);
  Shape kept;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (!axes.has(axis)) kept.push_back(from[axis]);
    require(!axes.has(axis) || from[axis] == 1, "axis {} has extent {}, not 1", axis, from[axis]);
  }
  return builder.reshape(x, kept);
}

TensorId unsqueeze(Builder& builder, TensorId x, int axis) {
  Shape shape = builder.shape(x);
  shape.insert(shape.begin() + axis_in(axis, std::ssize(shape) + 1), 1);
  return builder.reshape(x, shape);
}

TensorId flatten(Builder& builder, TensorId x) {
  return builder.reshape(x, {element_count(builder.shape(x))});
}

TensorId move_axis(Builder& builder, TensorId x, int from, int to) {
  std::vector<int> order(builder.rank(x));
  std::iota(order.begin(), order.end(), 0);
  from = axis_in(from, builder.rank(x));
  order.erase(order.begin() + from);
  order.insert(order.begin() + axis_in(to, builder.rank(x)), from);
  return builder.transpose(x, order);
}

TensorId reversed(Builder& builder, TensorId x, int axis) {
  const int64_t extent = builder.shape(x)[axis];
  return builder.slice(x, axis, extent - 1, extent, -1);
}

TensorId pick(Builder& builder, TensorId x, int axis, int64_t position) {
  return squeeze(builder, builder.slice(x, axis, position, 1), AxisSet::of(axis));
}

TensorId stack(Builder& builder, std::vector<TensorId> parts, int axis) {
  for (TensorId& item : parts) item = unsqueeze(builder, item, axis);
  return builder.concat(std::move(parts), axis);
}

TensorId repeat(Builder& builder, TensorId x, int axis, int64_t times, bool each) {
  if (times == 1) return x;
  Shape result = builder.shape(x);
  const int added = each ? axis + 1 : axis;
  Shape spread = result;
  spread.insert(spread.begin() + added, times);
  x = builder.broadcast(unsqueeze(builder, x, added), spread);
  result[axis] *= times;
  return builder.reshape(x, result);
}

std::vector<TensorId> split(Builder& builder, TensorId x, int axis, const Shape& sizes) {
  std::vector<TensorId> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    require(size >= 0, "a part has the size {}", size);
    parts.push_back(builder.slice(x, axis, start, size));
    start += size;
  }
  require(start == builder.shape(x)[axis], "the parts add up to {}, not to {}", start,
          builder.shape(x)[axis]);
  return parts;
}

TensorId along(Builder& builder, TensorId list, TensorId x, int axis) {
  Shape shape(builder.rank(x) - axis, 1);
  shape[0] = builder.shape(x)[axis];
  require(element_count(builder.shape(list)) == shape[0],
          "an operand has shape {} where {} values are needed", to_string(builder.shape(list)),
          shape[0]);
  return builder.reshape(list, shape);
}

DType index_type(int64_t extent) {
  return extent < std::numeric_limits<int32_t>::max() ? DType::I32 : DType::I64;
}

TensorId positions(Builder& builder, TensorId x, int axis) {
  const int64_t extent = builder.shape(x)[axis];
  return builder.iota(index_type(extent), extent, axis, builder.rank(x));
}

TensorId table(Builder& builder, DType type, const Shape& shape,
               std::function<double(int64_t)> element) {
  const TensorSource source = [type, shape, element = std::move(element)] {
    Tensor tensor(type, shape);
    for (int64_t k = 0; k < tensor.size(); ++k) tensor.set(k, scalar_of(type, element(k)));
    return tensor;
  };
  if (element_count(shape) <= kSmallElements) return builder.constant(source());
  return builder.stored({.source = source}, type, shape);
}

}  // namespace quiltsim
