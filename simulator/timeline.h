#pragma once

#include <limits>
#include <map>

#include "target/program.h"

namespace quiltsim {

enum class TimeKind : std::uint8_t { Compute, Exchange, Sync, OffChip };

/// One move of a chip's front, one step of a tile, or one copy.
struct Span {
  RowId row;
  TimeKind kind = TimeKind::Compute;
  Cycles start = 0;
  Cycles end = 0;
};

/// One span, or several neighbours with the gaps between them.
struct Slice {
  Span span;  ///< Has the row and the kind of the longest.
  Cycles longest = 0;
  std::array<Cycles, 4> cycles{};  ///< By TimeKind.
};

/// Spans in order of time, in bounded memory. When it is full it merges neighbours, so that it
/// still covers the whole run and its sums stay exact.
class Lane {
 public:
  /// `most_slices` is at least 4.
  explicit Lane(size_t most_slices) : most_slices_(most_slices) {}

  /// Spans come in the order of their starts. Time that the lane holds already is not added again.
  void add(Span span);
  const std::vector<Slice>& slices() const { return slices_; }
  /// No merged slice is longer than this. Zero while every span is kept.
  Cycles grain() const { return grain_; }

 private:
  void append(const Slice& slice);

  size_t most_slices_;
  Cycles grain_ = 0;
  std::vector<Slice> slices_;
};

/// What one chip did.
struct ChipTimeline {
  Lane front;
  std::map<Port, Lane> background;  ///< While a background copy is under way on that port.
};

/// For SimulateOptions::timeline_slices.
inline constexpr size_t kEverySpan = std::numeric_limits<size_t>::max();

}  // namespace quiltsim
