#include "vertices/families/matrix_work.h"

#include <algorithm>
#include <cmath>

namespace quiltsim {
namespace {

/// The vendor's fp32 kernel for one row takes longer to begin a pass.
constexpr int64_t kFloatPassSetup = 22;

class MatrixWork : public ContractionWork {
 public:
  MatrixWork(const Call& call, Feed feed)
      : ContractionWork(call),
        feed_(feed),
        mode_(*machine.matrix_mode(types)),
        held_staged_(call.kernel.staged[1 - *call.kernel.streamed]),
        guarded_(!call.reads[*call.kernel.streamed].access->guards.empty()) {
    staging = {depth_axis, feed == Feed::Unfolded, AxisSet::first(2)};
    if (is_narrow(types.operands)) note_codings(call);
    if (feed == Feed::Swept) note_box(call.reads[*call.kernel.streamed]);
    if (feed != Feed::Unfolded)
      note_taps(*call.reads[1 - *call.kernel.streamed].access, call.extents);
  }

 private:
  /// A transposed convolution's strides have unequal numbers of taps, and the list of passes leaves
  /// out the missing ones.
  struct Taps {
    AxisSet axes;
    int64_t points = 0;
    double present = 1;  ///< Their share, if the box has all the points.
  };

  /// The unit takes a held operand's scales with its weights, and the other's beside each position.
  void note_codings(const Call& call) {
    const int streamed = *call.kernel.streamed;
    coding_loads_ = coding_of(call.kernel.codings, streamed) == Coding{} ? 0 : 1;
    const auto [zero_point, scale] = coding_of(call.kernel.codings, 1 - streamed);
    for (const std::optional<int> k : {zero_point, scale}) {
      if (k) coding_bytes_ += bytes_of(call.reads[*k].type, mode_.outputs);
    }
  }

  void note_taps(const Access& held, const Shape& extents) {
    for (const Guard& guard : held.guards) {
      const AxisSet axes = held.axes_of(guard.index);
      const Interval taps = range_of(guard.index, held.ranges(box_of(extents)));
      if (axes.has(lane_axis) || axes.has(depth_axis) || taps.size() != volume(extents, axes))
        continue;
      const Interval present{std::max<int64_t>(taps.low, 0), std::min(taps.high, guard.size - 1)};
      taps_.push_back({axes, taps.size(),
                       static_cast<double>(std::max<int64_t>(0, present.size())) /
                           static_cast<double>(taps.size())});
    }
  }

  void note_box(const Call::Read& streamed) {
    for (auto dim = std::ssize(streamed.access->dims) - 1; dim >= 0; --dim) {
      if (dim == streamed.lane_dim) continue;
      std::vector<Term>& terms = swept_dims_.emplace_back();
      for (const auto& [axis, stride] : streamed.access->dims[dim].terms) {
        if (axis < kMaxRank && !roles.groups.has(axis))
          terms.push_back({axis, std::abs(stride) / streamed.step});
      }
    }
  }

  bool in_blocks() const { return mode_.positions > 1; }

  /// A unit that takes blocks has a sequencer of its own, so its passes follow with no gap.
  LoopNest pass(Entry entry) const {
    const Bytes weights = bytes_of(types.operands, mode_.inputs * mode_.outputs) + coding_bytes_;
    if (in_blocks()) {
      const Bytes positions = bytes_of(types.operands, mode_.inputs * mode_.positions);
      return {.body = {.matrix = types,
                       .held_bytes = weights,
                       .streamed_bytes = positions + coding_loads_ * mode_.positions}};
    }
    return {.entry = entry,
            .weight_bytes = weights,
            .body = {.loads = coding_loads_, .matrix = types},
            .setup = kPassSetup};
  }

  int64_t pass_count(const Box& box) const {
    // Staged weights are one dense matrix, so a pass can take its outputs from several axes.
    const int64_t columns =
        held_staged_
            ? ceil_div(box.vectors(roles.outputs, lane_axis, sum_lanes) * sum_lanes, mode_.outputs)
            : box.vectors(roles.outputs, lane_axis, mode_.outputs);
    const int64_t depth = feed_ == Feed::Unfolded ? ceil_div(box.points(reduced), mode_.inputs)
                                                  : box.vectors(reduced, depth_axis, mode_.inputs);
    const int64_t passes = box.points(roles.groups) * columns * depth;
    if (taps_.empty() || (held_staged_ && box.extents[lane_axis] % mode_.outputs != 0))
      return passes;
    auto present = static_cast<double>(passes);
    for (const Taps& taps : taps_)
      present *= box.points(taps.axes) == taps.points ? taps.present : 1;
    return static_cast<int64_t>(std::ceil(present));
  }

  void add_nests(const Box& box, Work& work) const override {
    if (feed_ == Feed::Swept) return add_sweeps(box, work);
    const int64_t positions = box.points(roles.positions);
    const int64_t row = box.points(row_axes);
    const bool wide = row < positions;
    const bool floats = types.operands == DType::F32;
    LoopNest passes = pass(wide ? Entry::WidePass : Entry::PlainPass);
    passes.repeats = pass_count(box);
    passes.trips = ceil_div(positions, mode_.positions);
    if (in_blocks()) {
      // A block's sums start from zero inside the unit. They are rounded, or added to those of an
      // earlier slab, on their way to memory, while the next block is worked on.
      passes.body.stores =
          ceil_div(sum_vectors(box), std::max<int64_t>(1, passes.repeats * passes.trips));
      passes.body.loads = box.accumulate ? passes.body.stores : 0;
      work.nests.push_back(start(Entry::PlainCall, box, false));
      if (rounds())
        hold_sums(bytes_of(types.sums, mode_.positions * mode_.outputs), passes, box, work);
      return work.nests.push_back(passes);
    }
    if (wide) {
      passes.row_length = row;
      passes.row_setup = kRowPieceSetup;
    } else if (floats) {
      passes.setup = kFloatPassSetup;
    }
    // Passes that skip padding do not reach every sum, and an fp32 pass always adds to its sums.
    work.nests.push_back(
        start(wide ? Entry::WideCall : Entry::PlainCall, box, wide || guarded_ || floats));
    add_passes(passes, box, work);
  }

  void add_sweeps(const Box& box, Work& work) const {
    int64_t padded = 1, row = 1;
    for (const std::vector<Term>& terms : swept_dims_) {
      int64_t extent = 1;
      for (const auto& [axis, stride] : terms) {
        extent += stride * (box.extents[axis] - 1);
        if (roles.positions.has(axis)) row += padded * stride * (box.extents[axis] - 1);
      }
      padded *= extent;
    }
    // The padding is really read, so it is zeroed first; afterwards a copy closes up the sums.
    const int64_t positions = box.points(roles.positions);
    LoopNest zeroing = start(Entry::WideCall, box, false);
    if (guarded_) {
      zeroing.trips = std::max<int64_t>(0, padded - positions) * box.points(roles.groups) *
                      ceil_div(box.extents[depth_axis], vector_lanes(types.operands, machine));
    }
    work.nests.push_back(zeroing);
    LoopNest passes = pass(Entry::WidePass);
    passes.repeats = pass_count(box);
    passes.trips = ceil_div(row, mode_.positions);
    if (rounds()) return add_passes(passes, box, work);
    hold_sums(sum_vectors(box) / positions * row * machine.tile.vector_bytes, passes, box, work);
    work.nests.push_back(passes);
    work.nests.push_back({.body = {.loads = 1}, .setup = kPassSetup, .trips = sum_vectors(box)});
  }

  /// A pass that draws on several axes fills up whatever their extents are.
  void add_floor(WorkFloor& floor) const override {
    double share = 1;
    if (feed_ == Feed::Unfolded) {
      share /= static_cast<double>(mode_.inputs);
    } else {
      floor.grains[depth_axis] = mode_.inputs;
    }
    if (held_staged_) {
      share /= static_cast<double>(mode_.outputs);
    } else {
      floor.grains[lane_axis] = mode_.outputs;
    }
    for (const Taps& taps : taps_) share *= taps.present;
    share /= static_cast<double>(mode_.positions);
    add_pass_floor(pass(feed_ == Feed::Swept ? Entry::WidePass : Entry::PlainPass), share, floor);
  }

  Feed feed_;
  const MatrixMode& mode_;
  bool held_staged_, guarded_;
  int64_t coding_loads_ = 0;
  Bytes coding_bytes_ = 0;
  std::vector<Taps> taps_;
  std::vector<std::vector<Term>> swept_dims_;  ///< From the innermost, without the lanes.
};

}  // namespace

std::unique_ptr<WorkModel> matrix_work(const Call& call, Feed feed) {
  return std::make_unique<MatrixWork>(call, feed);
}

}  // namespace quiltsim
