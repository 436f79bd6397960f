#pragma once

#include <cmath>
#include <functional>

#include "target/program.h"

namespace quiltsim {

struct MemoryAccess {
  int32_t channel = -1;  ///< Negative if the far end is not remote memory.
  Address address = 0;
  Bytes bytes = 0;
};

/// The channels of one chip's remote memory.
class Channels {
 public:
  virtual ~Channels() = default;
  /// Calls `done` with the time at which the access ends, then or before.
  virtual void access(const MemoryAccess& access, Direction direction, Cycles now,
                      std::function<void(Cycles)> done) = 0;
};

/// Each has an equal share of the memory's rate, for both directions. Latencies overlap.
class PlainChannels : public Channels {
 public:
  PlainChannels(const Machine& machine, size_t count)
      : latency_(std::llround(machine.remote.latency_seconds * machine.clock_hz)),
        cycles_per_byte_(machine.clock_hz * static_cast<double>(count) /
                         machine.remote.bytes_per_second),
        backlogs_(count) {}

  void access(const MemoryAccess& access, Direction /*direction*/, Cycles now,
              std::function<void(Cycles)> done) override {
    auto& [since, bytes] = backlogs_[access.channel];
    const auto end = [&] {
      return since + static_cast<Cycles>(std::ceil(static_cast<double>(bytes) * cycles_per_byte_));
    };
    if (end() <= now + latency_) std::tie(since, bytes) = std::pair(now + latency_, 0);
    bytes += access.bytes;
    done(end());
  }

 private:
  Cycles latency_;
  double cycles_per_byte_;
  /// When a channel was last idle, and what it has been asked for since.
  std::vector<std::pair<Cycles, Bytes>> backlogs_;
};

}  // namespace quiltsim
