#pragma once

#include <deque>

#include "simulator/system/off_chip_network.h"
#include "simulator/system/tile.h"
#include "simulator/tickets.h"
#include "simulator/timing/step_times.h"

namespace quiltsim {

/// What the chips of one simulation share.
struct Run {
  const Program& program;
  const Machine& machine;
  const SimulateOptions& options;
  const StepTimes& times;
  Timing& timing;
};

/// Tiles, their sync network, and a sequencer that walks the chip's program.
class Chip : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Chip);
  Chip(const sc_core::sc_module_name& name, int64_t index, const Run& run, OffChipNetwork& network);
  ~Chip() override;

  /// If the chip waits for ever, gives true, and the kernel's next run unwinds its coroutine. The
  /// kernel would drop that stack without freeing what it holds.
  bool abandon();
  /// Ends the tiles' processes, newest first. In that order the kernel drops each at once, while
  /// its own clean-up takes quadratic time.
  void stop_tiles();

  /// After the kernel stops: throws what stopped the chip, if anything did.
  void rethrow() const;
  /// Then adds the chip's totals to the timing, or throws if it did not finish.
  void finish();
  Cycles busy_cycles() const { return busy_; }

 private:
  /// What the tiles did with a superstep that they all began together.
  struct Outcome {
    std::vector<Cycles> fronts;  ///< From its start.
    int64_t repeats = 0;
  };
  /// A copy under way, and the row that takes the time if the chip waits for it.
  struct Started {
    FlightPtr flight;
    RowId row;
  };
  using PartKey = std::tuple<const Cycles*, size_t, TimeKind>;

  void sequence();
  void perform(const ComputeStep& step, RowId row);
  void perform(const ExchangeStep& step, RowId row);
  void perform(const OffChipStep& step, RowId row);
  void perform(const CallStep& /*step*/, RowId /*row*/) {}
  void perform(const AwaitStep& step, RowId row);

  void queue(const StepTime& time, TimeKind kind, RowId row);
  void run_tiles();
  void gather_tiles();
  void close_superstep();
  void barrier(RowId row);
  void hold_tiles(Cycles cycles, TimeKind kind, RowId row);
  void move_front(Cycles front, TimeKind kind, RowId row);
  void await(const std::vector<Started>& copies, RowId row);
  void record_landed_copies();

  const int64_t index_;
  const Run& run_;
  OffChipNetwork& network_;
  const Clock clock_;
  Superstep superstep_;
  SyncNetwork sync_;
  std::deque<Tile> tiles_;
  std::map<std::vector<PartKey>, Outcome> outcomes_;
  Tickets<Started> tickets_;
  ChipTimeline timeline_;
  std::vector<Started> unrecorded_;  ///< Background copies that the timeline lacks.
  sc_core::sc_event landed_;
  Cycles front_ = 0;
  Cycles busy_ = 0;
  bool finished_ = false;
  bool abandoned_ = false;
  std::exception_ptr failure_;
};

}  // namespace quiltsim
