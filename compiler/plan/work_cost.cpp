#include "compiler/plan/work_cost.h"

#include <algorithm>
#include <limits>

namespace quiltsim {
namespace {

int64_t trip_slots(const LoopBody& body, const Machine& machine) {
  if (body.matrix) {
    const Cycles products = machine.matrix_mode(*body.matrix)->trip_cycles();
    if (body.held_bytes == 0) return products;
    const Machine::Tile::Matrix& unit = machine.tile.matrix;
    return std::max(
        {body.loads + body.stores,
         products + ceil_div(body.held_bytes, unit.weight_bytes_per_cycle),
         ceil_div(body.held_bytes + body.streamed_bytes, unit.operand_bytes_per_cycle)});
  }
  if (body.narrow) return machine.tile.narrow.cycles_for(*body.narrow);
  return std::max(body.loads + body.stores + body.scalar, body.vector + body.slow_slots);
}

/// The most inner loops that one worker enters, given that it makes `trips`.
int64_t rows_entered(const LoopNest& nest, int64_t trips, int64_t workers) {
  if (nest.row_length == 0) return std::max<int64_t>(1, ceil_div(nest.rows, workers));
  // Worker w starts w * trips in, and the latest start within a row enters the most.
  int64_t latest = 0;
  for (int64_t start = trips; trips > 1 && start + trips <= nest.trips; start += trips) {
    latest = std::max(latest, start % nest.row_length);
  }
  return ceil_div(latest + trips, nest.row_length);
}

}  // namespace

void add_features(Features& features, const LoopNest& nest, const Machine& machine) {
  const auto repeats = static_cast<double>(nest.repeats);
  if (nest.entry != Entry::None) features[feature_of(nest.entry)] += repeats;
  // Workers take turns, so each slot of the slowest is a cycle for every one of them.
  const int64_t workers = machine.tile.workers;
  const auto add_slots = [&](Feature feature, int64_t slots) {
    features[feature] += repeats * static_cast<double>(workers) * static_cast<double>(slots);
  };
  const int64_t trips = ceil_div(nest.trips, workers);
  const int64_t row_slots =
      nest.row_setup == 0 ? 0 : nest.row_setup * rows_entered(nest, trips, workers);
  if (!nest.body.matrix && !nest.body.narrow) {
    add_slots(Feature::WorkerSetup, nest.setup);
    add_slots(Feature::RowSlots, row_slots);
    add_slots(nest.stages ? Feature::StagingSlots : Feature::LoopSlots,
              trips * trip_slots(nest.body, machine));
    return;
  }
  features[Feature::WeightLoad] +=
      repeats *
      static_cast<double>(ceil_div(nest.weight_bytes, machine.tile.matrix.weight_bytes_per_cycle));
  add_slots(Feature::PassSetup, nest.setup);
  add_slots(Feature::RowPiece, row_slots / kRowPieceSetup);
  add_slots(Feature::MatrixCycles, trips * trip_slots(nest.body, machine));
}

Features features_of(const Work& work, const Machine& machine) {
  Features features;
  features[Feature::Launch] = static_cast<double>(work.launches * machine.tile.launch_cycles);
  for (const LoopNest& nest : work.nests) add_features(features, nest, machine);
  return features;
}

VertexCost vertex_cost(const Form& form, const Box& box, const Machine& machine,
                       const CostModel& model) {
  thread_local Work work;  // A search describes millions of boxes.
  VertexCost best;
  double least = std::numeric_limits<double>::infinity();
  for (const Form::Loop& loop : form.loops) {
    loop.work->describe(box, work);
    const Features features = features_of(work, machine);
    const double cycles = form.loops.size() == 1 ? 0 : model.cycles(features);
    if (cycles >= least) continue;
    least = cycles;
    best = {features, work.scratch_bytes, loop.row_axes};
  }
  return best;
}

}  // namespace quiltsim
