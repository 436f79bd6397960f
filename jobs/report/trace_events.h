#pragma once

#include <fmt/format.h>

#include <cmath>

#include "target/types.h"

namespace quiltsim {

/// Writes the Trace Event Format, which Perfetto opens.
class TraceEvents {
 public:
  explicit TraceEvents(double clock_hz) : clock_hz_(clock_hz) {}

  /// These names are ours, and need no quoting.
  void name_process(int64_t process, std::string_view name) {
    add(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"{}"}}}})", process + 1, name);
  }
  void name_track(int64_t process, int64_t track, std::string_view name) {
    add(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
        process + 1, track, name);
  }

  /// `name` is a JSON string, and `detail` one member of a JSON object.
  void slice(int64_t process, int64_t track, std::string_view name, Cycles start, Cycles end,
             std::string_view detail) {
    if (end == start) return;
    // Viewers keep whole nanoseconds. Rounding both ends keeps neighbours from overlapping.
    add(R"({{"ph":"X","name":{},"pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},)"
        R"("args":{{{},"cycles":{}}}}})",
        name, process + 1, track, nanoseconds(start) / 1000,
        (nanoseconds(end) - nanoseconds(start)) / 1000, detail, end - start);
  }

  std::string finish() const {
    return fmt::format("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events_);
  }

 private:
  double nanoseconds(Cycles cycles) const { return std::round(cycles * 1e9 / clock_hz_); }

  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    if (!events_.empty()) events_ += ",\n";
    fmt::format_to(std::back_inserter(events_), format, std::forward<Args>(args)...);
  }

  double clock_hz_;
  std::string events_;
};

}  // namespace quiltsim
