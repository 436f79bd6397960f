#include "target/topologies/lattice.h"

namespace quiltsim {
namespace {

int64_t straight(int64_t distance, int64_t /*length*/) { return distance; }

}  // namespace

/// Two random places of a line are a third of its length apart.
extern constexpr Topology kMesh = {
    .name = "mesh",
    .network = [](const Machine& machine) { return make_lattice(machine, {{straight}}); },
    .links_across = 1,
    .mean_hops = 2.0 / 3,
    .mean_wire = 2.0 / 3,
};

}  // namespace quiltsim
