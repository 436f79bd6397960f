#pragma once

#include "target/program.h"

namespace quiltsim {

struct MemoryPart {
  std::string name;
  std::string_view kind;  ///< tensor, resident, code or gaps.
  Bytes bytes = 0;
};

/// What the fullest tile holds when the most is live on it. The parts add up to `memory.peak()`.
std::vector<MemoryPart> parts_at_peak(const MemoryUse& memory);

}  // namespace quiltsim
