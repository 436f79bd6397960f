#pragma once

#include "target/fabric.h"

namespace quiltsim {

/// The hops that a message takes along a line of `length` routers, to one that lies `distance`
/// further on. A negative number goes backwards.
using LineRule = int64_t (*)(int64_t distance, int64_t length);

/// A router at each place of the floor, linked to its four neighbours. Messages go along their
/// sender's row, then along each receiver's column.
std::unique_ptr<Network> make_lattice(const Machine& machine, LineRule rule);

}  // namespace quiltsim
