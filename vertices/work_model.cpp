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
    ++launches_;
  }
}

void WorkModel::convert(const Call& call, int operand) {
  const Call::Read& read = call.reads[operand];
  const DType into = call.kernel.types->operands;
  if (!call.kernel.staged[operand]) staged_.push_back({operand, read.access->axes(), 1, false});
  StagedRead& staged = *std::ranges::find(staged_, operand, &StagedRead::number);
  staged.lanes = vector_lanes(into, machine);
  staged.body.vector = cast_instructions(read.type, into, machine);
  const auto [zero_point, scale] = coding_of(call.kernel.codings, operand);
  for (const std::optional<int> k : {zero_point, scale}) {
    if (!k || is_narrow(into)) continue;
    ++staged.body.vector;
    ++staged.block_setup;
    staged.block =
        std::min(staged.block, block_along(*call.reads[*k].access, call.kernel.depth_axis));
  }
  if (staged.block_setup > 0 && is_narrow(read.type)) staged.body.vector -= kFoldedIntoDecoding;
  if (staged.rearranged || !read.access->digits.empty()) return;
  for (int dim = 0; dim < std::ssize(read.access->dims); ++dim) {
    if (dim == read.lane_dim) continue;
    for (Term& term : staged.spans.emplace_back(read.access->dims[dim]).terms)
      term.coefficient /= read.step;
  }
  staged.spans.push_back(read.access->dims[read.lane_dim]);
}

int64_t WorkModel::vectors_of(const StagedRead& read, const Box& box) const {
  if (staging.merges_sums)
    return box.points(read.axes - reduced) * ceil_div(box.points(reduced), read.lanes);
  const int64_t at_each_point = box.vectors(read.axes, staging.vector_axis, read.lanes);
  if (read.spans.empty()) return at_each_point;
  int64_t in_box = 1;
  for (const Index& index : read.spans) {
    int64_t extent = 1;
    for (const auto& [axis, stride] : index.terms)
      extent += std::abs(stride) * (box.extents[axis] - 1);
    in_box *= &index == &read.spans.back() ? ceil_div(extent, read.lanes) : extent;
  }
  return std::min(at_each_point, in_box);
}

void WorkModel::describe(const Box& box, Work& work) const {
  work.launches = launches_;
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
  const int64_t vectors = vectors_of(read, box);
  const Bytes bytes = vectors * machine.tile.vector_bytes;
  const int64_t slabs =
      bytes > slab_bytes && staging.in_slabs.has(read.number)
          ? std::min(ceil_div(bytes, slab_bytes), ceil_div(sums, machine.main_mode().inputs))
          : 1;
  work.scratch_bytes += ceil_div(bytes, slabs);
  LoopNest copy = {.entry = read.rearranged ? Entry::CopyCall : Entry::LaterSweep,
                   .body = read.body,
                   .setup = kCallSetup + kRowSetup,
                   .row_setup = read.block_setup,
                   .trips = ceil_div(vectors, slabs),
                   .stages = true};
  if (read.block_setup > 0) {
    const int64_t block = std::min(read.block, box.extents[staging.vector_axis]);
    copy.rows = ceil_div(copy.trips, ceil_div(block, read.lanes));
  }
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
  WorkFloor floor{.launches = launches_};
  floor.grains.fill(1);
  for (const StagedRead& read : staged_) {
    const auto overlaps = [](const Index& index) { return index.terms.size() > 1; };
    if (std::ranges::any_of(read.spans, overlaps)) continue;
    floor.terms.push_back(each_trip({.body = read.body, .stages = true},
                                    1 / static_cast<double>(read.lanes), read.axes));
    floor.terms.back().in_grains = false;
  }
  add_floor(floor);
  return floor;
}

}  // namespace quiltsim
