#pragma once

#include <chrono>
#include <mutex>
#include <string_view>

namespace quiltsim {

/// Shows a job's progress on one line of standard error, if that is a terminal and the work is
/// long.
class ProgressLine {
 public:
  /// With `logs`, a file or a pipe gets a line every few seconds.
  explicit ProgressLine(bool logs);
  ~ProgressLine() { clear(); }

  void show(std::string_view activity, double done);
  void clear();

 private:
  const bool on_terminal_;
  const bool logs_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point next_update_;
  bool shown_ = false;
};

}  // namespace quiltsim
