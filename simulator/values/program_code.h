#pragma once

#include "vertices/vertices.h"

namespace quiltsim {

/// The prepared code of every distinct vertex in a program.
class ProgramCode {
 public:
  /// Throws InvalidProgram if a step would take a vertex outside SRAM.
  explicit ProgramCode(const Program& program);

  const VertexCode& of(ComputePatternId pattern, size_t vertex) const {
    return *code_[pattern][vertex];
  }
  /// One past the last byte that a vertex touches.
  Bytes sram_bytes() const { return sram_bytes_; }

 private:
  Table<ComputePatternId, std::vector<std::unique_ptr<VertexCode>>> code_;
  Bytes sram_bytes_ = 0;
};

}  // namespace quiltsim
