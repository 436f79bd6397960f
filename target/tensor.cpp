#include "target/tensor.h"

#include <algorithm>
#include <cmath>

namespace quiltsim {
namespace {

/// Visits each row of what follows `dim`: where it starts unpacked and packed, its length, and its
/// shift within the bytes.
template <typename Visit>
void for_each_packed_row(DType type, const Shape& shape, int dim, Visit visit) {
  const int64_t length = row_major_strides(shape)[dim], count = element_count(shape);
  const int64_t bytes = bytes_of(type, shape[dim]);
  for (int64_t row = 0; row * length < count; ++row) {
    const int64_t bit = row % shape[dim] * bits_of(type);
    visit(row * length, (row / shape[dim] * bytes + bit / 8) * length, length, bit % 8);
  }
}

std::byte mask_of(DType type) { return std::byte((1 << bits_of(type)) - 1); }

}  // namespace

Tensor::Tensor(DType type, Shape shape)
    : type(type), shape(std::move(shape)), bytes(element_count(this->shape) * size_of(type)) {}

Tensor Tensor::of_reals(DType type, Shape shape, const std::vector<double>& values) {
  Tensor tensor(type, std::move(shape));
  ensure(tensor.size() == std::ssize(values), "values do not fill their shape");
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, scalar_of(type, values[i]));
  return tensor;
}

Tensor Tensor::of_integers(DType type, Shape shape, const std::vector<int64_t>& values) {
  Tensor tensor(type, std::move(shape));
  ensure(tensor.size() == std::ssize(values), "values do not fill their shape");
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set(i, cast({.integer = values[i]}, DType::I64, type));
  }
  return tensor;
}

std::vector<double> Tensor::reals() const {
  std::vector<double> values(size());
  for (int64_t i = 0; i < size(); ++i) values[i] = cast(at(i), type, DType::F64).real;
  return values;
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(size());
  for (int64_t i = 0; i < size(); ++i) values[i] = cast(at(i), type, DType::I64).integer;
  return values;
}

Tensor convert(Tensor tensor, DType type) {
  if (tensor.type == type) return tensor;
  Tensor result(type, tensor.shape);
  const bool saturate = is_float(type) && is_float(tensor.type);
  const double limit = largest_finite(type);
  const int64_t count = tensor.size();
  for (int64_t i = 0; i < count; ++i) {
    Scalar value = tensor.at(i);
    if (!saturate) {
      value = cast(value, tensor.type, type);
    } else if (std::isfinite(value.real)) {
      value.real = std::clamp(value.real, -limit, limit);
    }
    result.set(i, value);
  }
  return result;
}

Tensor encode(Tensor tensor, const Expr& formula) {
  if (formula.nodes.empty()) return tensor;
  tensor =
      convert(std::move(tensor), std::ranges::find(formula.nodes, Fn::Load, &ExprNode::fn)->type);
  const int32_t last = formula.results[0].node;
  Tensor result(formula.nodes[last].type, tensor.shape);
  std::vector<Scalar> values(formula.nodes.size());
  for (int64_t i = 0; i < result.size(); ++i) {
    for (int32_t k = 0; k <= last; ++k)
      values[k] = formula.nodes[k].fn == Fn::Load ? tensor.at(i) : evaluate(formula, k, values);
    result.set(i, values[last]);
  }
  return result;
}

Tensor packed(const Tensor& tensor, int dim) {
  Shape shape = tensor.shape;
  shape[dim] = bytes_of(tensor.type, shape[dim]);
  Tensor result(DType::U8, shape);
  const std::byte mask = mask_of(tensor.type);
  const auto pack = [&](int64_t element, int64_t byte, int64_t length, int64_t shift) {
    for (int64_t i = 0; i < length; ++i)
      result.bytes[byte + i] |= (tensor.bytes[element + i] & mask) << shift;
  };
  for_each_packed_row(tensor.type, tensor.shape, dim, pack);
  return result;
}

Tensor unpacked(const Tensor& bytes, int dim, DType type, const Shape& shape) {
  Tensor result(type, shape);
  const std::byte mask = mask_of(type);
  const auto unpack = [&](int64_t element, int64_t byte, int64_t length, int64_t shift) {
    for (int64_t i = 0; i < length; ++i)
      result.bytes[element + i] = bytes.bytes[byte + i] >> shift & mask;
  };
  for_each_packed_row(type, shape, dim, unpack);
  return result;
}

TensorSource source_of(Tensor tensor) {
  return [shared = std::make_shared<const Tensor>(std::move(tensor))] { return *shared; };
}

}  // namespace quiltsim
