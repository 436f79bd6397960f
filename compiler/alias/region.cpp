#include "compiler/alias/region.h"

#include <algorithm>
#include <numeric>

namespace quiltsim::alias {
namespace {

struct Loop {
  int64_t count = 1;
  int64_t stride = 1;
};

/// Flat positions: `offset` plus one step count from each loop.
struct Lattice {
  int64_t offset = 0;
  std::vector<Loop> loops;
};

/// Sorts the loops from the innermost, and makes one of any two that continue each other.
void simplify(std::vector<Loop>& loops) {
  std::ranges::sort(loops, {}, &Loop::stride);
  std::vector<Loop> joined;
  for (const Loop& loop : loops) {
    if (!joined.empty() && joined.back().count * joined.back().stride == loop.stride) {
      joined.back().count *= loop.count;
    } else if (loop.count > 1) {
      joined.push_back(loop);
    }
  }
  loops = std::move(joined);
}

/// Cuts a lattice into boxes, one dimension at a time from the innermost.
class Unflatten {
 public:
  explicit Unflatten(const Shape& shape) : shape_(shape), box_(shape.size()) {}

  void run(Lattice lattice, size_t rank) {
    if (rank == 0) {
      boxes.push_back(box_);
      return;
    }
    simplify(lattice.loops);
    std::vector<Loop> inner, outer;
    const int64_t extent = shape_[rank - 1];
    for (const Loop& loop : lattice.loops) {
      // Whole periods of a loop land on the same positions of this dimension.
      const int64_t period = extent / std::gcd(extent, loop.stride);
      if (loop.count > period && loop.count % period != 0) {
        return split(lattice, &loop - lattice.loops.data(), loop.count / period * period, rank);
      }
      if (period > 1) inner.push_back({std::min(loop.count, period), loop.stride});
      if (loop.count > period)
        outer.push_back({loop.count / period, loop.stride * period / extent});
    }
    place(lattice.offset, std::move(inner), outer, rank);
  }

  Region boxes;

 private:
  void split(Lattice lattice, size_t loop, int64_t head, size_t rank) {
    Lattice tail = lattice;
    lattice.loops[loop].count = head;
    tail.loops[loop].count -= head;
    tail.offset += head * tail.loops[loop].stride;
    run(std::move(lattice), rank);
    run(std::move(tail), rank);
  }

  /// Cuts the `inner` loops into runs that each stay within one row of the dimension.
  void place(int64_t offset, std::vector<Loop> inner, const std::vector<Loop>& outer, size_t rank) {
    const int64_t extent = shape_[rank - 1];
    const Loop last = inner.empty() ? Loop{} : inner.back();
    if (inner.size() > 1) {
      inner.pop_back();
      for (int64_t k = 0; k < last.count; ++k) place(offset + k * last.stride, inner, outer, rank);
      return;
    }
    for (int64_t left = last.count; left > 0;) {
      const int64_t count = std::min(left, ceil_div(extent - offset % extent, last.stride));
      box_[rank - 1] = Range::of(offset % extent, count, last.stride);
      run({offset / extent, outer}, rank - 1);
      offset += count * last.stride;
      left -= count;
    }
  }

  const Shape& shape_;
  Box box_;
};

/// Extends `range` by `next`, which starts no earlier, if together they are one range.
bool absorb(Range& range, const Range& next) {
  if (range == next) return true;
  const int64_t step = range.count > 1  ? range.step
                       : next.count > 1 ? next.step
                                        : next.start - range.start;
  if ((next.count > 1 && next.step != step) || (next.start - range.start) % step != 0 ||
      next.start > range.last() + step) {
    return false;
  }
  range = {range.start, (std::max(range.last(), next.last()) - range.start) / step + 1, step};
  return true;
}

void coalesce_last_dimension(Region& region) {
  std::ranges::sort(region);
  Region joined;
  for (Box& box : region) {
    if (joined.empty() || !std::equal(box.begin(), box.end() - 1, joined.back().begin()) ||
        !absorb(joined.back().back(), box.back())) {
      joined.push_back(std::move(box));
    }
  }
  region = std::move(joined);
}

}  // namespace

Range Range::of(int64_t start, int64_t count, int64_t step) {
  if (count == 1 || step == 0) return {start};
  return {std::min(start, start + (count - 1) * step), count, std::abs(step)};
}

bool Range::contains(int64_t position) const {
  return position >= start && position <= last() && (position - start) % step == 0;
}

Region whole(const Shape& shape) {
  if (element_count(shape) == 0) return {};
  Box box;
  for (const int64_t extent : shape) box.push_back({0, extent});
  return {box};
}

bool contains(const Region& region, const Shape& index) {
  return std::ranges::any_of(
      region, [&](const Box& box) { return std::ranges::equal(box, index, &Range::contains); });
}

std::optional<Range> intersect(Range left, Range right) {
  if (left.step < right.step) std::swap(left, right);
  const int64_t step = std::lcm(left.step, right.step);
  const int64_t high = std::min(left.last(), right.last());
  const int64_t low =
      left.start + round_up(std::max<int64_t>(0, right.start - left.start), left.step);
  for (int64_t first = low; first <= high && first < low + step; first += left.step) {
    if (right.contains(first)) return Range::of(first, (high - first) / step + 1, step);
  }
  return {};
}

std::optional<Box> intersect(const Box& left, const Box& right) {
  Box common;
  for (size_t dim = 0; dim < left.size(); ++dim) {
    const std::optional<Range> range = intersect(left[dim], right[dim]);
    if (!range) return {};
    common.push_back(*range);
  }
  return common;
}

bool meet(const Region& left, const Region& right) {
  return std::ranges::any_of(left, [&](const Box& one) {
    return std::ranges::any_of(right,
                               [&](const Box& other) { return intersect(one, other).has_value(); });
  });
}

Region reshape(const Box& box, const Shape& from, const Shape& to) {
  const Shape strides = row_major_strides(from);
  Lattice lattice;
  for (size_t dim = 0; dim < box.size(); ++dim) {
    lattice.offset += box[dim].start * strides[dim];
    lattice.loops.push_back({box[dim].count, box[dim].step * strides[dim]});
  }
  Unflatten unflatten(to);
  unflatten.run(std::move(lattice), to.size());
  return std::move(unflatten.boxes);
}

void coalesce(Region& region) {
  if (region.size() <= 1) return;
  const size_t rank = region[0].size();
  if (rank == 0) region.resize(1);
  for (size_t visit = 0; visit < rank; ++visit) {
    coalesce_last_dimension(region);
    for (Box& box : region) std::ranges::rotate(box, box.end() - 1);
  }
}

}  // namespace quiltsim::alias
