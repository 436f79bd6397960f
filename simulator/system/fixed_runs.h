#pragma once

#include <unordered_map>

#include "target/remote_order.h"

namespace quiltsim {

/// The runs of steps that ask the same of the tiles whenever they are executed: computations,
/// queued transfers whose timing no counter changes, and their awaits. Each is given by its first
/// step and its length.
std::unordered_map<const Step*, size_t> fixed_runs(const Program& program,
                                                   const Table<RemoteId, RemoteOrder>& orders);

}  // namespace quiltsim
