#include "simulator/timeline.h"

#include <algorithm>
#include <utility>

namespace quiltsim {

void Lane::add(Span span) {
  if (!slices_.empty()) span.start = std::max(span.start, slices_.back().span.end);
  if (span.end <= span.start) return;
  Slice slice = {span, span.end - span.start};
  slice.cycles[static_cast<size_t>(span.kind)] = slice.longest;
  append(slice);
  if (slices_.size() <= most_slices_) return;
  // Freeing a quarter at once keeps the cost for each span constant.
  while (slices_.size() > most_slices_ - most_slices_ / 4) {
    const Cycles length = span.end - slices_[0].span.start;
    grain_ = std::max<Cycles>(grain_ + grain_ / 4 + 1, length / most_slices_ / 4);
    for (const Slice& old : std::exchange(slices_, {})) append(old);
  }
}

void Lane::append(const Slice& slice) {
  if (slices_.empty() || slice.span.end - slices_.back().span.start > grain_) {
    return slices_.push_back(slice);
  }
  Slice& last = slices_.back();
  if (slice.longest > last.longest) {
    last.span = {slice.span.row, slice.span.kind, last.span.start};
    last.longest = slice.longest;
  }
  last.span.end = slice.span.end;
  std::ranges::transform(last.cycles, slice.cycles, last.cycles.begin(), std::plus());
}

}  // namespace quiltsim
