#include "target/topologies/lattice.h"

namespace quiltsim {
namespace {

int64_t forwards(int64_t distance, int64_t length) { return floor_mod(distance, length); }
int64_t backwards(int64_t distance, int64_t length) { return -floor_mod(-distance, length); }

std::unique_ptr<Network> make_tori(const Machine& machine) {
  return make_lattice(machine, {{forwards}, {backwards, false}});
}

}  // namespace

/// Network 0 goes along +x and then +y, and network 1 along -y and then -x. The means are for the
/// shorter of the two routes. The rings are folded, so every link spans two tiles.
extern constexpr Topology kOneWayTori = {
    .name = "one-way-tori",
    .network = make_tori,
    .networks = 2,
    .links_across = 1.5,
    .mean_hops = 0.63,
    .mean_wire = 1.26,
    .link_length = 2,
};

}  // namespace quiltsim
