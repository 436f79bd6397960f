#pragma once

#include <optional>

#include "target/types.h"

namespace quiltsim::alias {

/// start, start + step, ...: `count` positions. The step is positive, and 1 for a single position.
struct Range {
  int64_t start = 0;
  int64_t count = 1;
  int64_t step = 1;

  /// From any step. With a step of 0 that is one position.
  static Range of(int64_t start, int64_t count, int64_t step);
  int64_t last() const { return start + (count - 1) * step; }
  bool contains(int64_t position) const;
  auto operator<=>(const Range&) const = default;
};

/// A range for each dimension of a tensor. It is never empty.
using Box = std::vector<Range>;
/// The union of boxes, which may overlap.
using Region = std::vector<Box>;

Region whole(const Shape& shape);
bool contains(const Region& region, const Shape& index);

std::optional<Range> intersect(Range left, Range right);
std::optional<Box> intersect(const Box& left, const Box& right);

bool meet(const Region& left, const Region& right);

/// The same elements after a row-major reshape, as boxes that do not overlap.
Region reshape(const Box& box, const Shape& from, const Shape& to);

/// Drops repeated boxes and joins neighbours, so that long chains of views stay small.
void coalesce(Region& region);

}  // namespace quiltsim::alias
