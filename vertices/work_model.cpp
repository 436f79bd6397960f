#include "vertices/work_model.h"

#include <algorithm>

#include "vertices/lanes.h"

namespace quiltsim {
namespace {

/// A kernel stages an operand one slab of its sum at a time, to keep the scratch small.
constexpr Bytes kSlabBytes = 16 << 10;
constexpr Bytes kLeastSlabBytes = 256;

constexpr LoopBody kMoveOneVector = {.loads = 1, .stores = 1};

}  // namespace

WorkModel::WorkModel(const Call& call)
    : machine(call.machine),
      all(AxisSet::first(call.extents.size())),
      reduced(call.kernel.reduced),
      lane_axis(call.kernel.lane_axis),
      staging{lane_axis},
      writes_(std::ssize(call.writes)) {
  for (int k = 0; k < std::ssize(call.reads); ++k) {
    if (!call.kernel.staged[k]) continue;
    staged_.push_back({k, call.reads[k].access->axes(), vector_lanes(call.reads[k].type, machine)});
  }
}

void WorkModel::describe(const Box& box, Work& work) const {
  work.launches = 1 + std::ssize(staged_);
  for (Bytes slab_bytes = kSlabBytes; slab_bytes >= kLeastSlabBytes; slab_bytes /= 2) {
    work.nests.clear();
    work.scratch_bytes = 0;
    for (const StagedRead& read : staged_) stage(read, box, slab_bytes, work);
    if (work.scratch_bytes <= box.scratch_limit) break;
  }
  add_nests(box, work);
}

void WorkModel::stage(const StagedRead& read, const Box& box, Bytes slab_bytes, Work& work) const {
  const int64_t sums = box.points(reduced);
  const int64_t vectors = staging.merges_sums
                              ? box.points(read.axes - reduced) * ceil_div(sums, read.lanes)
                              : box.vectors(read.axes, staging.vector_axis, read.lanes);
  const Bytes bytes = vectors * machine.tile.vector_bytes;
  const int64_t slabs =
      bytes > slab_bytes && staging.in_slabs.has(read.number)
          ? std::min(ceil_div(bytes, slab_bytes), ceil_div(sums, machine.main_mode().inputs))
          : 1;
  work.scratch_bytes += ceil_div(bytes, slabs);
  LoopNest copy = {.entry = Entry::CopyCall,
                   .body = kMoveOneVector,
                   .setup = kCallSetup + kRowSetup,
                   .trips = ceil_div(vectors, slabs),
                   .stages = true};
  work.nests.push_back(copy);
  if (slabs == 1) return;
  copy.repeats = slabs - 1;
  copy.entry = Entry::LaterSweep;
  work.nests.push_back(copy);
  if (!staging.restarts) return;
  work.nests.push_back({.repeats = slabs - 1,
                        .entry = Entry::LaterSweep,
                        .body = kMoveOneVector,
                        .setup = kLaterSetup,
                        .trips = writes_ * box.vectors(all - reduced, lane_axis, read.lanes)});
}

WorkFloor::Term WorkModel::each_trip(LoopNest nest, double share, AxisSet axes) const {
  nest.trips = machine.tile.workers;
  return {nest, share / static_cast<double>(nest.trips), axes};
}

WorkFloor WorkModel::floor() const {
  WorkFloor floor{.launches = 1 + std::ssize(staged_)};
  floor.grains.fill(1);
  for (const StagedRead& read : staged_) {
    floor.terms.push_back(each_trip({.body = kMoveOneVector, .stages = true},
                                    1 / static_cast<double>(read.lanes), read.axes));
    floor.terms.back().in_grains = false;
  }
  add_floor(floor);
  return floor;
}

}  // namespace quiltsim
