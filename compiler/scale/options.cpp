#include "compiler/scale/options.h"

#include "target/checked.h"
#include "target/error.h"

namespace quiltsim {

void check(const ScaleOptions& scale, const Machine& machine) {
  require(scale.stages >= 1 && scale.replicas >= 1 && scale.phases.value_or(0) >= 0,
          "stages, replicas and phases must number at least one");
  require(scale.micro_batches >= 1 && scale.micro_batches <= kMostMicroBatches,
          "--micro-batches must be from 1 to {}, not {}", kMostMicroBatches, scale.micro_batches);
  const int64_t chips = checked_product(scale.stages, scale.replicas);
  require(chips <= machine.chips,
          "--pipeline-stages {} with --replicas {} needs {} chips, but the machine has {}; add "
          "--set chips={}",
          scale.stages, scale.replicas, chips, machine.chips, chips);
}

}  // namespace quiltsim
