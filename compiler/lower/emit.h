#pragma once

#include "compiler/lower/lowered_chip.h"

namespace quiltsim {

/// Writes each stage's draft, which has its addresses, into one program.
Program emit(std::span<const std::unique_ptr<LoweredChip>> stages, Table<LinkId, Link> links,
             const Machine& machine, const CostModel& model);

}  // namespace quiltsim
