#include "compiler/autodiff/gradient_sum.h"

#include <algorithm>

#include "compiler/autodiff/sketch.h"

namespace quiltsim {
namespace {

/// The axis of a slice that takes one contiguous range of it and all of the others, or -1.
int cut_axis(const op::Slice& slice, const Shape& from, const Shape& to) {
  int axis = -1;
  for (int dim = 0; dim < std::ssize(from); ++dim) {
    if (slice.steps[dim] != 1 || (from[dim] != to[dim] && axis >= 0)) return -1;
    if (from[dim] != to[dim]) axis = dim;
  }
  return axis;
}

}  // namespace

void GradientSum::add(Builder& builder, TensorId term) {
  total_ = total_.valid() ? builder.map(Fn::Add, {total_, term}) : term;
}

void GradientSum::add_slice(Builder& builder, const Op& slice, TensorId term) {
  const Shape shape = builder.shape(slice.inputs[0]);
  const int axis = cut_axis(*slice.as<op::Slice>(), shape, builder.shape(term));
  if (axis < 0 || (!pieces_.empty() && axis != axis_)) {
    add(builder, sum_through(builder, term, view_access(builder.graph(), slice), shape));
    return;
  }
  axis_ = axis;
  stamp_ = builder.stamp();
  pieces_.push_back({slice.as<op::Slice>()->starts[axis], term});
}

TensorId GradientSum::finish(Builder& builder, const Shape& shape) {
  std::ranges::stable_sort(pieces_, {}, &Piece::start);
  // Each round joins pieces that do not overlap, with zeros in the gaps.
  while (!pieces_.empty()) {
    builder.follow(stamp_);
    const DType type = builder.type(pieces_[0].term);
    std::vector<TensorId> parts;
    std::vector<Piece> overlapping;
    int64_t end = 0;
    const auto fill_to = [&](int64_t position) {
      Shape gap = shape;
      gap[axis_] = position - end;
      if (position > end) parts.push_back(builder.full(type, gap, 0));
    };
    for (const Piece& piece : pieces_) {
      if (piece.start < end) {
        overlapping.push_back(piece);
        continue;
      }
      fill_to(piece.start);
      parts.push_back(piece.term);
      end = piece.start + builder.shape(piece.term)[axis_];
    }
    fill_to(shape[axis_]);
    add(builder, builder.concat(parts, axis_));
    pieces_ = std::move(overlapping);
  }
  return total_;
}

}  // namespace quiltsim
