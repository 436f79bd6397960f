#pragma once

#include <nlohmann/json.hpp>

#include "target/fabric_load.h"

namespace quiltsim {

/// What floor.js draws: each position's use, and the share of `cycles` for which each link and
/// channel is busy.
nlohmann::ordered_json floor_json(const Network& network, const Machine& machine,
                                  const FabricLoad& load, Cycles cycles);

/// The same for a run of the program's first chip. Null if the machine has no links.
nlohmann::ordered_json floor_json(const Program& program, const Machine& machine, Cycles cycles);

}  // namespace quiltsim
