#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include <deque>
#include <tlm>

#include "simulator/system/tile.h"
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
  Chip(const sc_core::sc_module_name& name, int64_t index, const Run& run);
  ~Chip() override;

  /// Ends the tiles' processes, newest first. In that order the kernel drops each at once, while
  /// its own clean-up takes quadratic time.
  void stop_tiles();

  /// After the kernel stops: adds the chip's totals to the timing, or throws why it did not finish.
  void finish();

  tlm_utils::simple_initiator_socket<Chip> host{"host"};

 private:
  void sequence();
  void perform(const ComputeStep& step, RowId row);
  void perform(const ExchangeStep& step, RowId row);
  void perform(const OffChipStep& step, RowId row);
  void perform(const CallStep& /*step*/, RowId /*row*/) {}

  void queue(const StepTime& time, TimeKind kind, RowId row);
  void run_tiles();
  void barrier(RowId row);
  void hold_tiles(Cycles cycles, TimeKind kind, RowId row);
  void move_front(Cycles front, TimeKind kind, RowId row);
  sc_core::sc_time transport(const OffChipCopy& copy);

  const int64_t index_;
  const Run& run_;
  const Clock clock_;
  Superstep superstep_;
  SyncNetwork sync_;
  std::deque<Tile> tiles_;
  Cycles front_ = 0;
  bool finished_ = false;
  std::exception_ptr failure_;
};

}  // namespace quiltsim
