#pragma once

#include <map>

#include "simulator/simulate.h"
#include "simulator/values/program_code.h"
#include "simulator/values/sram.h"

namespace quiltsim {

bool holds_nan(const Tensor& tensor);

/// Follows NaNs from buffer to buffer, to find the op that made the one in a result. A NaN that is
/// masked out, or that only skips a training step, leads nowhere.
class NanTrail {
 public:
  NanTrail(const Program& program, const ProgramCode& code) : program_(program), code_(code) {}

  /// Call it before the step runs. Gives the row to blame for any NaN that the step writes; none if
  /// that came from outside.
  RowId suspect(const ComputeStep& step, RowId row, int64_t chip, Sram& sram) const;
  void computed(const ComputeStep& step, RowId suspect, int64_t chip, Sram& sram);
  void moved(const Move& move, int64_t chip);
  void loaded(const OffChipCopy& copy, int64_t chip, const Tensor& tensor);
  void handed_over(const HandOver& hand_over, const Tensor& tensor);
  void stored(const OffChipCopy& copy, int64_t chip, const Tensor& tensor);

  std::optional<NanOrigin> first;

 private:
  using Buffer = std::pair<int64_t, Address>;  ///< With its chip.

  bool holds_nan(const ComputeStep& step, size_t operand, Sram& sram) const;
  RowId maker_of(Buffer buffer) const;

  const Program& program_;
  const ProgramCode& code_;
  std::map<Buffer, RowId> buffers_;  ///< Who made the last NaN that was written there.
  std::map<Endpoint, RowId> outside_;
};

}  // namespace quiltsim
