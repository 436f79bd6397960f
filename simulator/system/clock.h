#pragma once

#include <cmath>
#include <systemc>

#include "target/error.h"
#include "target/types.h"

namespace quiltsim {

/// The kernel counts picoseconds, its default resolution, in 64 bits.
inline constexpr long double kTicksPerSecond = 1e12L;

inline sc_core::sc_time time_of(long double seconds) {
  require(seconds <= 1e6L, "the run is above the limit of 10^6 simulated seconds");
  return sc_core::sc_time::from_value(std::llrint(seconds * kTicksPerSecond));
}

/// Converts from the start of the run, so that a period of no whole picoseconds never drifts.
class Clock {
 public:
  explicit Clock(double hertz) : hertz_(hertz) {}

  sc_core::sc_time at(Cycles cycle) const { return time_of(cycle / hertz_); }
  sc_core::sc_time until(Cycles cycle) const {
    // Rounding can put the start of the current cycle a tick in the past.
    const sc_core::sc_time& now = sc_core::sc_time_stamp();
    return std::max(at(cycle), now) - now;
  }
  Cycles nearest(const sc_core::sc_time& time) const { return std::llrint(cycles_in(time)); }
  Cycles now() const { return nearest(sc_core::sc_time_stamp()); }
  /// The first cycle that begins at or after `time`.
  Cycles first_from(const sc_core::sc_time& time) const {
    const Cycles cycle = nearest(time);
    return at(cycle) < time ? cycle + 1 : cycle;
  }
  Cycles covering(const sc_core::sc_time& duration) const {
    return static_cast<Cycles>(std::ceil(cycles_in(duration)));
  }

 private:
  long double cycles_in(const sc_core::sc_time& time) const {
    return time.value() * hertz_ / kTicksPerSecond;
  }

  long double hertz_;
};

}  // namespace quiltsim
