#pragma once

#include <functional>
#include <memory>

#include "target/error.h"
#include "target/expression.h"

namespace quiltsim {

/// A row-major, little-endian tensor in host memory.
struct Tensor {
  DType type = DType::F32;
  Shape shape;
  std::vector<std::byte> bytes;

  Tensor() = default;
  /// Filled with zeros.
  Tensor(DType type, Shape shape);
  static Tensor of_reals(DType type, Shape shape, const std::vector<double>& values);
  static Tensor of_integers(DType type, Shape shape, const std::vector<int64_t>& values);

  int64_t size() const { return std::ssize(bytes) / size_of(type); }
  Scalar at(int64_t index) const { return load_scalar(&bytes[index * size_of(type)], type); }
  void set(int64_t index, Scalar value) {
    store_scalar(&bytes[index * size_of(type)], type, value);
  }
  std::vector<double> reals() const;
  std::vector<int64_t> integers() const;
  bool operator==(const Tensor&) const = default;
};

/// Converts as the host does: finite floats saturate, so a mask of -3.4e38 stays finite in fp16.
Tensor convert(Tensor tensor, DType type);

/// Applies a formula of one read, with no reductions, to each element.
Tensor encode(Tensor tensor, const Expr& formula);

/// As uint8, with each run of elements along `dim` that fills a byte in one, from the low bits up.
Tensor packed(const Tensor& tensor, int dim);
/// The reverse, to this type and shape.
Tensor unpacked(const Tensor& bytes, int dim, DType type, const Shape& shape);

/// The file that should hold a weight does not exist. Timing-only work goes on without it.
class AbsentWeights : public InputError {
 public:
  using InputError::InputError;
};

/// Produces a tensor on demand, so that timing-only runs never read weights. Safe to call from
/// several threads. The result's type may differ from the one on the chip.
using TensorSource = std::function<Tensor()>;

TensorSource source_of(Tensor tensor);

}  // namespace quiltsim
