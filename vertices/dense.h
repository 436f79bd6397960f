#pragma once

#include <bit>

#include "vertices/vertices.h"

namespace quiltsim {

/// Whether the host works on a type as floats.
inline bool in_floats(DType type) {
  return is_float(type) && size_of(type) <= Bytes{sizeof(float)};
}

/// Elements in the host's working types: float where that holds them, and otherwise 64 bits.
struct Elements {
  DType type = DType::F32;
  size_t count = 0;
  void* data = nullptr;

  float* reals() const { return static_cast<float*>(data); }
  int64_t* integers() const { return static_cast<int64_t*>(data); }
  Scalar at(size_t i) const {
    if (!is_float(type)) return {.integer = integers()[i]};
    return {.real = in_floats(type) ? reals()[i] : std::bit_cast<double>(integers()[i])};
  }
  void set(size_t i, Scalar value) const {
    if (in_floats(type)) {
      reals()[i] = static_cast<float>(value.real);
    } else {
      integers()[i] = is_float(type) ? std::bit_cast<int64_t>(value.real) : value.integer;
    }
  }
  /// Rounds floats that were computed as fp32 to their own type.
  void round() const;
  void fill(Scalar value) const;
};

/// The tile's scratch memory and the host's, for one vertex call. Each thread reuses its blocks
/// from call to call.
class Workspace {
 public:
  explicit Workspace(std::span<std::byte> scratch) : scratch_(scratch) {}

  /// Writes the bytes to the tile's scratch memory one slab at a time, and reads each back.
  void pass_through_scratch(void* data, size_t count) const;
  void* bytes(size_t count);
  Elements values(DType type, size_t count);

 private:
  std::span<std::byte> scratch_;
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
  Elements load(const std::byte* operand, Workspace& workspace, bool staged = false) const;
  /// The same as floats, whatever its type of up to 32 bits.
  float* load_floats(const std::byte* operand, Workspace& workspace, bool staged) const;
  /// Overwrites `values` with what was loaded, only where the guards hold.
  void overlay(const Elements& loaded, const Elements& values) const;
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
  /// The bytes that hold `count` elements from `first` on.
  ByteRun bytes_at(int64_t first, int64_t count) const;
  /// Into `raw`, as a host's tensor holds them.
  void gather_raw(const std::byte* operand, void* raw, Workspace& workspace, bool staged) const;
  void gather_packed(const std::byte* operand, std::uint8_t* dense) const;
  void scatter_packed(const std::uint8_t* dense, std::byte* operand) const;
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

  std::vector<bool> staged;

 protected:
  Elements read(size_t k, const std::byte* sram, std::span<const Address> operands,
                Workspace& workspace) const {
    return views[k].load(sram + operands[k], workspace, staged[k]);
  }

  std::vector<DenseView> views;
};

}  // namespace quiltsim
