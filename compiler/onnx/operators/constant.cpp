#include <numbers>

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

TensorId integer_list(Builder& builder, const Shape& values) {
  return builder.constant(Tensor::of_integers(DType::I64, {std::ssize(values)}, values));
}

TensorId tensor_attribute(Node& node) {
  return store(node.builder, *node.get<std::shared_ptr<const TensorDef>>("value"), "");
}

ValueList constant(Node& node) {
  Builder& builder = node.builder;
  if (node.has("value_float")) return builder.scalar(DType::F32, node.real("value_float", 0));
  if (node.has("value_int")) {
    return builder.constant(Tensor::of_integers(DType::I64, {}, {node.get<int64_t>("value_int")}));
  }
  if (node.has("value_ints")) return integer_list(builder, node.get<Shape>("value_ints"));
  if (node.has("value_floats")) {
    const auto values = node.get<std::vector<double>>("value_floats");
    return builder.constant(Tensor::of_reals(DType::F32, {std::ssize(values)}, values));
  }
  if (!node.has("value")) node.require_all_read();
  return tensor_attribute(node);
}

ValueList constant_of_shape(Node& node) {
  Builder& builder = node.builder;
  const TensorId value = node.has("value") ? builder.reshape(tensor_attribute(node), {})
                                           : builder.scalar(DType::F32, 0);
  const Extents target = node.extents(0);
  const TensorId result = builder.broadcast(value, target.shape);
  return target.length ? node.state.lengths.opened(result, *target.length) : result;
}

ValueList shape_of(Node& node) {
  const int64_t rank = node.rank(0);
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = node.integer(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  Builder& builder = node.builder;
  const int64_t first = bound("start", 0), last = bound("end", rank);
  const Shape shape = node.shape(0);
  const std::optional<Length> length = node.state.lengths.of(node.input(0));
  node.state.lengths.padded(node.input(0));
  if (!length || length->axis < first || length->axis >= last)
    return integer_list(builder, part(shape, first, last));
  return builder.concat({integer_list(builder, part(shape, first, length->axis)),
                         node.state.open_extent(*length, shape[length->axis]),
                         integer_list(builder, part(shape, length->axis + 1, last))},
                        0);
}

ValueList range(Node& node) {
  if (node.type(1) == DType::I64) {
    if (const auto [bound, length] = node.extents(1); length) {
      if (node.real(0) != 0 || node.real(2) != 1) refuse_open_axis();
      return node.state.lengths.opened(node.builder.iota(DType::I64, bound[0]), *length);
    }
  }
  const double start = node.real(0);
  const double limit = node.real(1);
  const double step = node.real(2);
  const double count = std::max(std::ceil((limit - start) / step), 0.0);
  require(step != 0 && count <= kMaxElements, "the range from {} to {} by {} is too long", start,
          limit, step);
  require(is_float(node.type(0)) || std::max(std::abs(start), std::abs(limit)) < 0x1p52,
          "integer ranges beyond 2^52 are not supported");
  return table(node.builder, node.type(0), {static_cast<int64_t>(count)},
               [=](int64_t k) { return start + static_cast<double>(k) * step; });
}

ValueList eye_like(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = node.input_of_rank(0, 2, 2);
  const DType type = node.has("dtype") ? type_of_code(node.integer("dtype")) : node.type(0);
  const auto diagonal = static_cast<double>(node.integer("k", 0));
  return builder.map({positions(builder, x, 0), positions(builder, x, 1)}, [&](const Vals& v) {
    return equal(v[1] - v[0], v[0].constant(diagonal)).to(type);
  });
}

/// The window a - b cos(t) + c cos(2t) over one turn of t.
Lowering cosine_window(double a, double b, double c) {
  return [=](Node& node) -> ValueList {
    const int64_t size = node.integer(0);
    const auto period = static_cast<double>(node.flag("periodic", true) ? size : size - 1);
    const DType type = type_of_code(node.integer("output_datatype", 1));
    return table(node.builder, type, {size}, [=](int64_t k) {
      const double turn = 2 * std::numbers::pi * static_cast<double>(k) / period;
      return a - b * std::cos(turn) + c * std::cos(2 * turn);
    });
  };
}

}  // namespace

Operators constant_operators() {
  return {
      {"BlackmanWindow", cosine_window(0.42, 0.5, 0.08)},
      {"Constant", constant, "No strings or sparse tensors"},
      {"ConstantOfShape", marked(Idiom::Fill, constant_of_shape)},
      {"EyeLike", eye_like},
      {"HammingWindow", cosine_window(25.0 / 46, 21.0 / 46, 0)},
      {"HannWindow", cosine_window(0.5, 0.5, 0)},
      {"Range", marked(Idiom::Positions, range)},
      {"Shape", shape_of},
      {"Size",
       [](Node& node) -> ValueList {
         return node.builder.scalar(DType::I64, static_cast<double>(element_count(node.shape(0))));
       }},
  };
}

}  // namespace quiltsim
