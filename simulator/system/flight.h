#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "simulator/system/clock.h"
#include "target/program.h"

namespace quiltsim {

struct Flight;
using FlightPtr = std::shared_ptr<Flight>;

/// One off-chip copy. Both ends of a link share it. Its legs, through the port and across each
/// chip, stream side by side, and it ends with the last of them.
struct Flight {
  using Leg = std::function<void(const FlightPtr&)>;

  /// Each leg calls this once. `time` may lie in the future.
  void land(const sc_core::sc_time& time) {
    latest = std::max(latest, time);
    if (--legs_left > 0) return;
    end = latest;
    for (sc_core::sc_event* watcher : watchers) watcher->notify();
  }

  Port port = Port::Host;
  std::vector<Leg> legs;  ///< Until it starts.
  size_t legs_left = 0;
  sc_core::sc_time start, latest;
  std::optional<sc_core::sc_time> end;
  std::vector<sc_core::sc_event*> watchers;  ///< Told when the end is known.
};

}  // namespace quiltsim
