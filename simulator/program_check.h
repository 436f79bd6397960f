#pragma once

#include "target/program.h"

namespace quiltsim {

struct ProgramNeeds {
  int64_t tiles = 0;
  Bytes sram_bytes = 0;        ///< One past the last byte that messages and off-chip copies touch.
  int64_t executed_steps = 0;  ///< By one replica.
  Bytes remote_bytes = 0;      ///< For one chip.
};

/// Throws InvalidProgram unless every id, tile, size and count is in range, so that the program
/// can be printed and timed safely. Vertices' addresses are checked when their code is prepared.
ProgramNeeds check(const Program& program);

}  // namespace quiltsim
