#include "target/topologies/lattice.h"

namespace quiltsim {
namespace {

/// A tie goes forwards.
int64_t shorter_way_round(int64_t distance, int64_t length) {
  const int64_t forwards = floor_mod(distance, length);
  return 2 * forwards <= length ? forwards : forwards - length;
}

}  // namespace

/// Two random places of a ring are a quarter of its length apart. The rings are folded, so every
/// link spans two tiles.
extern constexpr Topology kTorus = {
    .name = "torus",
    .network = [](const Machine& machine) { return make_lattice(machine, {{shorter_way_round}}); },
    .links_across = 2,
    .mean_hops = 0.5,
    .mean_wire = 1,
    .link_length = 2,
};

}  // namespace quiltsim
