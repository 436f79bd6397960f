#pragma once

#include "simulator/step_walk.h"
#include "simulator/system/off_chip_network.h"
#include "simulator/system/switch_ports.h"
#include "simulator/system/tile_array.h"
#include "simulator/tickets.h"

namespace quiltsim {

/// Tiles, their fabric, and a sequencer that walks the chip's program.
class Chip : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(Chip);
  Chip(const sc_core::sc_module_name& name, int64_t index, const Run& run, OffChipNetwork& network);

  bool has_finished() const { return finished_; }
  /// Whether only another chip can make it go on, if anything can.
  bool is_stalled() const { return finished_ || (awaited_ && !awaited_->flight->legs.empty()); }
  /// Such as "chip 0 waits for ever to send 'x' to chip 1".
  std::string describe_state() const;

  /// Makes the kernel's next run unwind the coroutine of a chip that has not finished. The kernel
  /// would drop that stack without freeing what it holds.
  void abandon();
  void stop_tiles() { tiles_.stop(); }

  /// After the kernel stops: adds the chip's totals to the timing.
  void finish();
  Cycles busy_cycles() const { return busy_; }

 private:
  /// A copy under way, and the row that takes the time if the chip waits for it.
  struct Started {
    FlightPtr flight;
    RowId row;
    const OffChipCopy* copy = nullptr;
  };

  void sequence();
  void launch(RowId row);
  void perform(const Step& step, const StepCursor& cursor);
  void queue_copies(const Step& step, const StepCursor& cursor);
  void perform_copies(const Step& step, const Step& resolved);
  void perform_await(const AwaitStep& step, RowId row);
  Flight::Leg leg_of(const OffChipCopy& copy);

  void barrier(RowId row);
  void hold_tiles(Cycles cycles, TimeKind kind, RowId row);
  void move_front(Cycles front, TimeKind kind, RowId row);
  void await(const std::vector<Started>& copies, RowId row);
  void record_landed_copies();

  const int64_t index_;
  const Run& run_;
  OffChipNetwork& network_;
  const Clock clock_;
  const std::unique_ptr<ChipTransfers> transfers_;  ///< Null on a switch, which has `ports_`.
  SwitchPorts ports_;
  TileArray tiles_;
  Tickets<Started> tickets_;
  ChipTimeline timeline_;
  std::vector<Started> unrecorded_;  ///< Background copies that the timeline lacks.
  sc_core::sc_event landed_;
  std::optional<Started> awaited_;
  Cycles front_ = 0;
  Cycles busy_ = 0;
  bool finished_ = false;
};

}  // namespace quiltsim
