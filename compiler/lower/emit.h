#pragma once

#include "compiler/fit.h"

namespace quiltsim {

/// Writes each stage's draft, which has its addresses, into one program.
Program emit(std::span<const std::unique_ptr<Attempt>> stages, Table<LinkId, Link> links,
             const Machine& machine, const CostModel& model);

}  // namespace quiltsim
