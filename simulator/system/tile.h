#pragma once

#include <span>

#include "simulator/system/chip_transfers.h"
#include "simulator/system/sync_network.h"

namespace quiltsim {

/// The steps that tiles run between two meetings, each tile at its own pace.
struct Superstep {
  struct Part {
    std::span<const Cycles> cycles;  ///< By tile, for a step whose time is known.
    TimeKind kind = TimeKind::Compute;
    RowId row;
    Cycles front = 0;  ///< The latest time at which a tile has finished it.
    /// Otherwise each tile opens its part of a job, or waits for that, or both.
    TransferJob* job = nullptr;
    bool opens = false, awaits = false;
  };
  Cycles start = 0;  ///< When the last barrier ended.
  std::vector<Part> parts;
  ChipTransfers* transfers = nullptr;
};

/// Runs through a superstep in its own time, ahead of the kernel, and sleeps only to wait for data.
class Tile : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Tile);
  Tile(const sc_core::sc_module_name& name, size_t index, Superstep& superstep, SyncNetwork& sync)
      : sc_module(name), index_(index), superstep_(superstep), sync_(sync) {
    SC_METHOD(run);
    sensitive << sync.released();
    if (superstep.transfers) sensitive << *(landed_ = std::make_unique<sc_core::sc_event>());
    dont_initialize();
  }

  void stop() { sc_core::sc_process_handle(get_child_objects().front()).kill(); }

  /// The end of this tile's part of `job` has become known.
  void tell(const TransferJob& job, const Clock& clock) {
    if (&job == awaited_) landed_->notify(clock.until(*job.end_of(index_)));
  }

  void trace() { traced_ = true; }
  const TileUse& use() const { return use_; }
  bool has_arrived() const { return round_ == sync_.round(); }

 private:
  void run() {
    time_ = std::max(time_, superstep_.start);
    for (; position_ < superstep_.parts.size(); ++position_) {
      Superstep::Part& part = superstep_.parts[position_];
      Cycles cycles = index_ < part.cycles.size() ? part.cycles[index_] : 0;
      if (part.opens && !awaited_) superstep_.transfers->open(*part.job, index_, time_);
      if (part.awaits) {
        const std::optional<Cycles> end = part.job->end_of(index_);
        awaited_ = end ? nullptr : part.job;
        if (!end) return;
        cycles = std::max<Cycles>(*end - time_, 0);
      }
      use_.add(part.kind, cycles);
      if (traced_ && cycles > 0) use_.spans.push_back({part.row, part.kind, time_, time_ + cycles});
      time_ += cycles;
      part.front = std::max(part.front, time_);
    }
    position_ = 0;
    ++round_;
    sync_.arrive(time_);
  }

  const size_t index_;
  Superstep& superstep_;
  SyncNetwork& sync_;
  std::unique_ptr<sc_core::sc_event> landed_;
  const TransferJob* awaited_ = nullptr;
  size_t position_ = 0;
  int64_t round_ = 0;
  Cycles time_ = 0;
  bool traced_ = false;
  TileUse use_;
};

}  // namespace quiltsim
