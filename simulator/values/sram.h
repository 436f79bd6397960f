#pragma once

#include "target/program.h"

namespace quiltsim {

/// A resident enters and leaves SRAM as a copy does.
inline OffChipCopy copy_of(const Resident& resident) {
  return {.layout = resident.layout, .address = resident.address};
}

/// The first `bytes` of each tile's memory, zero at first. Host memory is taken as it is touched.
class Sram {
 public:
  Sram(int64_t tiles, Bytes bytes);
  Sram(const Sram&) = delete;
  Sram& operator=(const Sram&) = delete;
  ~Sram();

  int64_t tiles() const { return tiles_; }
  Bytes bytes() const { return bytes_; }
  std::byte* tile(int64_t index) { return memory_ + index * stride_; }

  /// `tensor` has the layout's type and number of elements.
  void write(const OffChipCopy& copy, const Tensor& tensor);
  Tensor read(const OffChipCopy& copy);

  /// Copies every message of a move to its receivers.
  void deliver(const Transfer& transfer, const Move& move);

 private:
  int64_t tiles_;
  Bytes bytes_;
  Bytes stride_;
  Bytes mapped_;
  std::byte* memory_;
};

}  // namespace quiltsim
