#pragma once

#include <deque>

#include "simulator/system/tile.h"

namespace quiltsim {

/// A chip's tiles and their sync network. It gathers the steps up to the next meeting, and runs
/// them. A superstep that begins and ends with all tiles together and nothing in flight always
/// takes the same time, so the tiles run it only once.
class TileArray {
 public:
  /// Told each step's kind and row, and the latest time at which a tile finished it.
  using Report = std::function<void(Cycles, TimeKind, RowId)>;

  /// `transfers` is null unless the machine sends packets.
  TileArray(const Run& run, ChipTransfers* transfers, Report report);
  ~TileArray();

  /// Each takes one of the program's own steps.
  void add_compute(const Step& step);
  void add_exchange(const Step& step);
  /// `counters` place this execution's windows.
  void add_queued_copies(const Step& step, Shape counters);
  /// False if the ticket is not that of a queued step.
  bool add_await(Ticket ticket, RowId row);
  /// Adds one of `fixed_runs`. Only the first time does it call `add_step`, for each of its steps.
  void add_fixed(std::span<const Step> steps, const std::function<void(const Step&)>& add_step);

  /// Runs what has been added. With `then_meet` the tiles wait for each other afterwards.
  void run(bool then_meet);
  /// The tiles go on together from `time`, which is now.
  void restart(Cycles time);

  /// Ends the tiles' processes, newest first. In that order the kernel drops each at once, while
  /// its own clean-up takes quadratic time.
  void stop();
  bool has_queued_steps() const { return !queued_.empty(); }
  std::vector<TileUse> uses() const;

 private:
  /// What a part needs of the fabric, in case the superstep has to be run.
  struct Errand {
    size_t part = 0;
    const Step* step = nullptr;  ///< Null for an await.
    Ticket awaited;
    const Shape* counters = nullptr;  ///< For copies.
  };
  struct Outcome {
    std::vector<Cycles> fronts;                   ///< From its start.
    std::vector<std::pair<Cycles, Cycles>> uses;  ///< By tile, if it has errands.
    int64_t repeats = 0;
  };
  /// What a fixed run adds. Its errands count from its own first part.
  struct Fixed {
    std::vector<Superstep::Part> parts;
    std::vector<Errand> errands;
    std::deque<Shape> counters;
    Activity activity;
    int64_t transfers = 0, off_chip_steps = 0;
  };
  using Key = std::vector<std::tuple<const void*, int64_t, TimeKind>>;

  void add(Superstep::Part part, const void* identity);
  void add_errand(const Step* step, Ticket awaited, TimeKind kind, RowId row,
                  const Shape* counters = nullptr);
  std::vector<JobPtr> start_errands();
  void run_tiles(Outcome* record);
  void repeat(Outcome& outcome);

  const Run& run_;
  const Clock clock_;
  const Report report_;
  Superstep superstep_;
  SyncNetwork sync_;
  std::deque<Tile> tiles_;
  std::map<Ticket, TimeKind> queued_kinds_;
  std::map<Ticket, JobPtr> queued_;
  std::vector<Errand> errands_;
  std::deque<Shape> counters_;
  Key key_;
  bool together_ = true, at_rest_ = true;  ///< At the start of the superstep.
  std::map<Key, Outcome> outcomes_;
  std::map<const Step*, Fixed> fixed_;
};

}  // namespace quiltsim
