#include <algorithm>

#include "simulator/timing/models.h"
#include "target/checked.h"

namespace quiltsim {
namespace {

int64_t slots_of(const LoopBody& body, const Machine& machine) {
  int64_t arithmetic = body.vector + body.slow_slots;
  const Machine::Tile::Matrix& unit = machine.tile.matrix;
  if (body.matrix) arithmetic += machine.matrix_mode(*body.matrix)->trip_cycles();
  arithmetic += ceil_div(body.held_bytes, unit.weight_bytes_per_cycle);
  const Cycles fetch =
      ceil_div(body.held_bytes + body.streamed_bytes, unit.operand_bytes_per_cycle);
  if (body.narrow) arithmetic += machine.tile.narrow.cycles_for(*body.narrow);
  return std::max({body.loads + body.stores + body.scalar, arithmetic, fetch});
}

Cycles time_once(const LoopNest& nest, const Machine& machine) {
  const int64_t body = slots_of(nest.body, machine);
  int64_t slowest = 0;
  for (const Share& share : deal(nest, machine.tile.workers)) {
    const int64_t control = nest.setup + share.rows * nest.row_setup;
    slowest = std::max(slowest, checked_sum(control, checked_product(share.trips, body)));
  }
  const Cycles weights = ceil_div(nest.weight_bytes, machine.tile.matrix.weight_bytes_per_cycle);
  return checked_sum(instructions_of(nest.entry) + weights,
                     checked_product(machine.tile.workers, slowest));
}

}  // namespace

Cycles time_vertex(const Work& work, const Machine& machine) {
  Cycles total = work.launches * machine.tile.launch_cycles;
  for (const LoopNest& nest : work.nests) {
    total = checked_sum(total, checked_product(nest.repeats, time_once(nest, machine)));
  }
  return total;
}

}  // namespace quiltsim
