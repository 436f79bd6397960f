#pragma once

#include "simulator/system/clock.h"

namespace quiltsim {

/// Releases a chip's tiles together, and tells when the slowest of them is back.
class SyncNetwork : public sc_core::sc_module {
 public:
  SyncNetwork(const sc_core::sc_module_name& name, int64_t tiles, Clock clock)
      : sc_module(name), tiles_(tiles), clock_(clock) {}

  const sc_core::sc_event& released() const { return released_; }

  /// For a thread. Returns at the time when the slowest tile arrives.
  void release_and_wait() {
    absent_ = tiles_;
    ++round_;
    released_.notify();
    sc_core::wait(all_reported_);
    sc_core::wait(clock_.until(slowest_));
  }

  /// Tiles run ahead of the kernel, so `time` may lie in the future.
  void arrive(Cycles time) {
    slowest_ = std::max(slowest_, time);
    if (--absent_ == 0) all_reported_.notify();
  }

  int64_t round() const { return round_; }

 private:
  const int64_t tiles_;
  const Clock clock_;
  sc_core::sc_event released_;
  sc_core::sc_event all_reported_;
  int64_t round_ = 0;
  int64_t absent_ = 0;
  Cycles slowest_ = 0;
};

}  // namespace quiltsim
