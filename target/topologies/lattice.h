#pragma once

#include "target/fabric.h"

namespace quiltsim {

/// How the packets of one network find their way.
struct Routing {
  /// The hops that a packet takes along a line of `length` routers, to one that lies `distance`
  /// further on. A negative number goes backwards.
  int64_t (*hops)(int64_t distance, int64_t length) = nullptr;
  /// Packets go along their sender's row, then along each receiver's column; or the other way.
  bool rows_first = true;
};

/// A router at each position of the floor, linked to its four neighbours. Each network has a
/// routing, and no two may take the same link.
std::unique_ptr<Network> make_lattice(const Machine& machine,
                                      std::initializer_list<Routing> routings);

}  // namespace quiltsim
