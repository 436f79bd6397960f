#include "simulator/activity.h"

#include <algorithm>

#include "target/checked.h"
#include "target/program.h"

namespace quiltsim {
namespace {

/// A position reads its inputs, and reads and writes its sums.
Bytes position_bytes(ProductTypes types, int64_t inputs, int64_t outputs) {
  return bytes_of(types.operands, inputs) + 2 * bytes_of(types.sums, outputs);
}

Activity activity_of_trip(const LoopBody& body, const Machine& machine) {
  Activity trip = {.control_instructions = body.scalar,
                   .loads = body.loads,
                   .stores = body.stores,
                   .vector_instructions = body.vector,
                   .slow_instructions = body.slow,
                   .unit_positions = body.matrix || body.narrow ? 1 : 0};
  if (body.matrix) {
    const MatrixMode& mode = *machine.matrix_mode(*body.matrix);
    const auto kind = std::ranges::find(kProductTypes, mode.types.operands) - kProductTypes.begin();
    trip.*kProductCounts[kind] = mode.positions * mode.inputs * mode.outputs * mode.passes;
    trip.unit_positions = mode.positions;
    trip.weight_bytes = body.held_bytes;
    trip.unit_bytes = mode.positions > 1 ? body.streamed_bytes
                                         : position_bytes(*body.matrix, mode.inputs, mode.outputs);
  }
  if (body.narrow) {
    const Machine::Tile::Narrow& narrow = machine.tile.narrow;
    trip.fp16_products += narrow.groups * narrow.window;
    trip.unit_bytes += position_bytes(*body.narrow, narrow.groups, narrow.groups);
  }
  return trip;
}

}  // namespace

std::span<const ActivityCounter> activity_counters() {
  static constexpr ActivityCounter kCounters[] = {
      {"launches", &Activity::launches},
      {"control_instructions", &Activity::control_instructions},
      {"loads", &Activity::loads},
      {"stores", &Activity::stores},
      {"vector_instructions", &Activity::vector_instructions},
      {"slow_instructions", &Activity::slow_instructions},
      {"fp16_products", &Activity::fp16_products},
      {"fp32_products", &Activity::fp32_products},
      {"bf16_products", &Activity::bf16_products},
      {"fp8_products", &Activity::fp8_products},
      {"int8_products", &Activity::int8_products},
      {"bfp8_products", &Activity::bfp8_products},
      {"bfp4_products", &Activity::bfp4_products},
      {"unit_positions", &Activity::unit_positions},
      {"unit_bytes", &Activity::unit_bytes},
      {"weight_bytes", &Activity::weight_bytes},
      {"messages", &Activity::messages},
      {"sent_bytes", &Activity::sent_bytes},
      {"received_bytes", &Activity::received_bytes},
      {"syncs", &Activity::syncs},
      {"host_bytes", &Activity::host_bytes},
      {"remote_bytes", &Activity::remote_bytes},
      {"link_bytes", &Activity::link_bytes},
  };
  static_assert(std::size(kCounters) * sizeof(int64_t) == sizeof(Activity));
  return kCounters;
}

void Activity::add(const Activity& other, int64_t times) {
  for (const auto& [name, count] : activity_counters()) {
    if (other.*count == 0) continue;
    this->*count = checked_sum(this->*count, checked_product(other.*count, times));
  }
}

Activity activity_of(const Work& work, const Machine& machine) {
  Activity total = {.launches = work.launches};
  for (const LoopNest& nest : work.nests) {
    Activity once = {.control_instructions = instructions_of(nest.entry),
                     .weight_bytes = nest.weight_bytes};
    const Activity trip = activity_of_trip(nest.body, machine);
    for (const Share& share : deal(nest, machine.tile.workers)) {
      Activity worker = {.control_instructions = nest.setup};
      worker.add({.control_instructions = nest.row_setup}, share.rows);
      worker.add(trip, share.trips);
      once.add(worker, share.workers);
    }
    total.add(once, nest.repeats);
  }
  return total;
}

Activity activity_of(const Transfer& transfer) {
  Activity total = {.messages = std::ssize(transfer.messages)};
  for (const Message& message : transfer.messages) {
    total.sent_bytes += transfer.shapes[message.shape].total_bytes();
  }
  total.received_bytes = total.sent_bytes;
  for (const TileRange& range : transfer.replicas) {
    total.received_bytes = checked_product(total.received_bytes, range.count);
  }
  return total;
}

}  // namespace quiltsim
