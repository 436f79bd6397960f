#pragma once

#include <span>

#include "simulator/simulate.h"
#include "simulator/system/sync_network.h"

namespace quiltsim {

/// The steps that tiles run between two meetings, each tile at its own pace.
struct Superstep {
  struct Part {
    std::span<const Cycles> cycles;  ///< By tile.
    TimeKind kind = TimeKind::Compute;
    RowId row;
    Cycles front = 0;  ///< The latest time at which a tile has finished it.
  };
  Cycles start = 0;  ///< When the last barrier ended.
  std::vector<Part> parts;
};

/// Wakes once for each superstep, and runs through it in its own time, ahead of the kernel.
class Tile : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Tile);
  Tile(const sc_core::sc_module_name& name, size_t index, Superstep& superstep, SyncNetwork& sync)
      : sc_module(name), index_(index), superstep_(superstep), sync_(sync) {
    SC_METHOD(run);
    sensitive << sync.released();
    dont_initialize();
  }

  void stop() { sc_core::sc_process_handle(get_child_objects().front()).kill(); }

  void trace() { traced_ = true; }
  const TileUse& use() const { return use_; }
  bool has_arrived() const { return round_ == sync_.round(); }

 private:
  void run() {
    Cycles time = std::max(time_, superstep_.start);
    for (Superstep::Part& part : superstep_.parts) {
      const Cycles cycles = index_ < part.cycles.size() ? part.cycles[index_] : 0;
      use_.add(part.kind, cycles);
      if (traced_ && cycles > 0) use_.spans.push_back({part.row, part.kind, time, time + cycles});
      time += cycles;
      part.front = std::max(part.front, time);
    }
    time_ = time;
    ++round_;
    sync_.arrive(time);
  }

  const size_t index_;
  Superstep& superstep_;
  SyncNetwork& sync_;
  int64_t round_ = 0;
  Cycles time_ = 0;
  bool traced_ = false;
  TileUse use_;
};

}  // namespace quiltsim
