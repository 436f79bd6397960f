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
  /// Visits each run of bytes that a step touches through one operand, as (tile, vertex, address,
  /// size).
  template <typename Visit>
  void for_each_run(const ComputeStep& step, const ComputePattern& pattern, size_t operand,
                    Visit visit) const {
    std::vector<std::vector<ByteRun>> footprints;
    for (const auto& code : code_[step.pattern]) footprints.push_back(code->footprint(operand));
    for (int64_t tile = 0; tile < std::ssize(pattern.vertex_of_tile); ++tile) {
      const int32_t index = pattern.vertex_of_tile[tile];
      if (index < 0) continue;
      for (const auto& [offset, size] : footprints[index])
        visit(tile, pattern.vertices[index], step.operands[operand] + offset, size);
    }
  }
  /// One past the last byte that a vertex touches.
  Bytes sram_bytes() const { return sram_bytes_; }

 private:
  Table<ComputePatternId, std::vector<std::unique_ptr<VertexCode>>> code_;
  Bytes sram_bytes_ = 0;
};

}  // namespace quiltsim
