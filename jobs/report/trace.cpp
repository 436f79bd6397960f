#include "jobs/report/report.h"
#include "jobs/report/trace_events.h"
#include "jobs/results/writers.h"

namespace quiltsim {
namespace {

// A chip is a process of the trace, and these are its threads.
constexpr int64_t kOpTrack = 1;
constexpr int64_t kStepTrack = 2;
constexpr int64_t kFirstPortTrack = 3;
constexpr int64_t kFirstTileTrack = 10;

class TraceWriter : public TraceEvents {
 public:
  explicit TraceWriter(const Results& results) : TraceEvents(results.machine.clock_hz) {
    for (const Row& row : results.program.rows) {
      row_names_.push_back(json_text(row.pass == Pass::Forward
                                         ? row.name
                                         : fmt::format("{} ({})", row.name, name_of(row.pass))));
    }
  }

  /// The op track names a slice by its op; the others by what the tiles do.
  void slice(int64_t chip, int64_t track, const Span& span) {
    const std::string& op = row_names_[span.row];
    TraceEvents::slice(chip, track,
                       track == kOpTrack ? op : fmt::format("\"{}\"", name_of(span.kind)),
                       span.start, span.end, "\"op\":" + op);
  }

 private:
  Table<RowId, std::string> row_names_;
};

/// Joins the neighbouring spans of each row.
std::vector<Span> op_spans(const Lane& front) {
  std::vector<Span> joined;
  for (const Slice& slice : front.slices()) {
    const Span& span = slice.span;
    if (!joined.empty() && joined.back().row == span.row && joined.back().end == span.start) {
      joined.back().end = span.end;
    } else {
      joined.push_back(span);
    }
  }
  return joined;
}

}  // namespace

std::string to_trace(const Results& results) {
  const Timing& timing = *results.timing;
  TraceWriter trace(results);
  for (int64_t chip = 0; chip < std::ssize(timing.tiles); ++chip) {
    trace.name_process(chip, fmt::format("Chip {}", chip));
    trace.name_track(chip, kOpTrack, "Ops");
    trace.name_track(chip, kStepTrack, "Steps");
    for (const int64_t tile : results.options.traced_tiles) {
      trace.name_track(chip, kFirstTileTrack + tile, fmt::format("Tile {}", tile));
      for (const Span& span : timing.tiles[chip][tile].spans) {
        trace.slice(chip, kFirstTileTrack + tile, span);
      }
    }
    const auto& [front, background] = timing.timelines[chip];
    for (const Span& span : op_spans(front)) trace.slice(chip, kOpTrack, span);
    for (const Slice& slice : front.slices()) trace.slice(chip, kStepTrack, slice.span);
    for (const auto& [port, lane] : background) {
      const int64_t track = kFirstPortTrack + static_cast<int64_t>(port);
      trace.name_track(chip, track, fmt::format("Background: {}", name_of(port)));
      for (const Slice& slice : lane.slices()) trace.slice(chip, track, slice.span);
    }
  }
  return trace.finish();
}

}  // namespace quiltsim
