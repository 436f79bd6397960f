#pragma once

#include "vertices/vertices.h"

namespace quiltsim {

/// Elements in the host's working types: float for floats, int64 for the rest.
struct Elements {
  DType type = DType::F32;
  size_t count = 0;
  void* data = nullptr;

  float* reals() const { return static_cast<float*>(data); }
  int64_t* integers() const { return static_cast<int64_t*>(data); }
  Scalar at(size_t i) const {
    return is_float(type) ? Scalar{.real = reals()[i]} : Scalar{.integer = integers()[i]};
  }
  void set(size_t i, Scalar value) const {
    if (is_float(type)) {
      reals()[i] = static_cast<float>(value.real);
    } else {
      integers()[i] = value.integer;
    }
  }
  void fill(Scalar value) const;
};

/// Host memory for one vertex call. Each thread reuses its blocks from call to call.
class Workspace {
 public:
  void* bytes(size_t count);
  Elements values(DType type, size_t count);

 private:
  size_t used_ = 0;
};

using AxisOrder = std::vector<int>;

/// The members of `axes` in ascending order, but with `last` at the end.
AxisOrder order_of(AxisSet axes, int last);
AxisOrder operator+(AxisOrder outer, const AxisOrder& inner);

/// For each axis, its stride in a dense array over `order`; zero for the other axes.
Shape dense_strides(const Shape& extents, const AxisOrder& order);

/// Moves an operand between SRAM and a dense, row-major array over some axes of a vertex.
class DenseView {
 public:
  DenseView(const Operand& operand, const Shape& extents, const AxisOrder& order);

  size_t count() const { return count_; }
  Elements load(const std::byte* operand, Workspace& workspace) const;
  /// Overwrites `values` only where the guards hold.
  void overlay(const std::byte* operand, const Elements& values, Workspace& workspace) const;
  void store(const Elements& values, std::byte* operand, Workspace& workspace) const;

  std::vector<ByteRun> footprint() const;
  ByteRun bounds() const { return bounds_; }

 private:
  /// Elements that follow each other in the dense array.
  struct Run {
    int32_t offset = 0;
    int32_t stride = 0;
    int32_t length = 0;
    bool present = true;
  };

  void append(int64_t offset, int64_t stride, int64_t length, bool present);
  void append_line(const Operand& operand, Shape& point, int axis, int64_t extent, bool regular);
  template <typename Word>
  void gather(const std::byte* operand, Word* dense) const;
  template <typename Word>
  void scatter(const Word* dense, std::byte* operand) const;

  DType type_;
  Scalar fill_;
  size_t count_ = 1;
  std::vector<Run> runs_;
  ByteRun bounds_;
};

/// A vertex that reaches its operands through one DenseView each.
class DenseCode : public VertexCode {
 public:
  std::vector<ByteRun> footprint(size_t operand) const override {
    return views[operand].footprint();
  }
  ByteRun bounds(size_t operand) const override { return views[operand].bounds(); }

 protected:
  std::vector<DenseView> views;
};

}  // namespace quiltsim
