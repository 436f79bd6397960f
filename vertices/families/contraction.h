#pragma once

#include "vertices/family.h"

// What the families that sum products share. One read streams through a unit, a pass at a time,
// while the unit holds part of the other as its weights.

namespace quiltsim {

/// In a convolution that streams its input, the batch and the image are positions, the output
/// channels are outputs, and the input channels and the window are sums.
struct Roles {
  Roles(const Access& streamed, const Access& held, AxisSet all, AxisSet reduced)
      : sums(reduced & all),
        positions(streamed.axes() - held.axes() - reduced),
        outputs(held.axes() - streamed.axes() - reduced),
        groups(all - positions - outputs - reduced) {}

  AxisSet sums, positions, outputs, groups;
};
Roles roles_of(const Problem& problem, int streamed);

/// Whether an operand must be converted before a unit can take it.
bool converts(const Kernel& kernel, size_t operand, DType stored);

/// A form with no loops yet, whose operands have their vectors along `vector_axis`. Its types are
/// the problem's, unless the kernel has some.
Form contraction_form(Kernel kernel, const Offer& offer, int vector_axis);

void check_contraction(const Kernel& kernel, const Vertex& vertex);

class ContractionWork : public WorkModel {
 protected:
  explicit ContractionWork(const Call& call);

  /// Begins the call, and zeroes the sums if `from_zero`.
  LoopNest start(Entry entry, const Box& box, bool from_zero) const;
  /// Adds the passes over `positions`. If the sums are wider than the result, each block of outputs
  /// is summed in scratch memory and then rounded into its place.
  void add_passes(LoopNest passes, const Box& box, Work& work) const;
  /// Takes scratch memory for the sums of `passes`. With too little, they cover part at a time.
  static void hold_sums(Bytes bytes, LoopNest& passes, const Box& box, Work& work);
  /// Adds the least that `share` of a pass for each block of weights can take.
  void add_pass_floor(const LoopNest& pass, double share, WorkFloor& floor) const;

  int64_t sum_vectors(const Box& box) const {
    return box.vectors(all - reduced, lane_axis, sum_lanes);
  }
  bool rounds() const { return result_ != types.sums; }

  const Roles roles;
  const ProductTypes types;
  const int depth_axis;
  const AxisSet row_axes;
  const int64_t sum_lanes;

 private:
  DType result_;
  int64_t write_group_, lane_extent_;
};

}  // namespace quiltsim
