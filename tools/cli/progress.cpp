#include "tools/cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

namespace quiltsim {
namespace {

using std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr std::chrono::milliseconds kBetweenLogLines = 2s;

}  // namespace

ProgressLine::ProgressLine(bool logs)
    : on_terminal_(isatty(STDERR_FILENO) != 0),
      logs_(logs),
      next_update_(steady_clock::now() + (on_terminal_ ? 300ms : kBetweenLogLines)) {}

void ProgressLine::clear() {
  if (std::exchange(shown_, false)) fmt::print(stderr, "{}", kEraseLine);
}

void ProgressLine::show(std::string_view activity, double done) {
  if (!on_terminal_ && !logs_) return;
  const std::scoped_lock lock(mutex_);
  const auto now = steady_clock::now();
  if (now < next_update_ && !(shown_ && done == 0)) return;
  next_update_ = now + (on_terminal_ ? 100ms : kBetweenLogLines);
  if (!on_terminal_) return fmt::print(stderr, "{} {:.0f}%\n", activity, 100 * done);
  shown_ = true;
  fmt::print(stderr, "{}{} {:.0f}%", kEraseLine, activity, 100 * done);
}

}  // namespace quiltsim
