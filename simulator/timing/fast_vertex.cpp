#include <algorithm>

#include "simulator/timing/models.h"
#include "target/checked.h"

namespace quiltsim {
namespace {

int64_t slots_of(const LoopBody& body, const Machine& machine) {
  const auto& slow = machine.tile.slots;
  const int64_t arithmetic = body.vector + body.divide * slow.divide + body.exp * slow.exp +
                             body.exp_fp16 * slow.exp_fp16 + body.root * slow.root +
                             body.tanh * slow.tanh;
  int64_t unit = 0;
  if (body.matrix) unit += machine.matrix_mode(*body.matrix).cycles;
  if (body.narrow) {
    const auto& narrow = machine.tile.narrow;
    unit += body.narrow == MatrixTypes::HalfToHalf ? narrow.fp16_partials_cycles : narrow.cycles;
  }
  return std::max(body.loads + body.stores, arithmetic + unit);
}

Cycles time_once(const Phase& phase, const Machine& machine) {
  const int64_t body = slots_of(phase.body, machine);
  int64_t slowest = 0;
  for (const Share& share : phase.shares) {
    if (share.workers == 0) continue;
    const int64_t control = share.setup + share.rows * share.row_setup;
    slowest = std::max(slowest, checked_sum(control, checked_product(share.trips, body)));
  }
  const Cycles weights = ceil_div(phase.weight_bytes, machine.tile.matrix.weight_bytes_per_cycle);
  return checked_sum(phase.supervisor_instructions + weights,
                     checked_product(machine.tile.workers, slowest));
}

}  // namespace

Cycles time_vertex(const Work& work, const Machine& machine) {
  Cycles total = work.launches * machine.tile.launch_cycles;
  for (const Phase& phase : work.phases) {
    total = checked_sum(total, checked_product(phase.repeats, time_once(phase, machine)));
  }
  return total;
}

}  // namespace quiltsim
