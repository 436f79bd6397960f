#include "target/tensor.h"

#include <algorithm>
#include <cmath>

namespace quiltsim {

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

TensorSource source_of(Tensor tensor) {
  return [shared = std::make_shared<const Tensor>(std::move(tensor))] { return *shared; };
}

}  // namespace quiltsim
