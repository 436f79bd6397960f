#include "simulator/system/chip.h"

#include <fmt/format.h>

#include "simulator/step_walk.h"

namespace quiltsim {
namespace {

/// Bounds the queue when a loop has no barrier. Tiles keep their own times across such a cut.
constexpr size_t kMaxStages = 1024;
/// A TLM payload's length has 32 bits.
constexpr Bytes kMaxTransactionBytes = Bytes{1} << 30;

}  // namespace

Chip::Chip(const sc_core::sc_module_name& name, int64_t index, const Run& run)
    : sc_module(name),
      index_(index),
      run_(run),
      clock_(run.machine.clock_hz),
      sync_("sync", run.machine.tiles, clock_) {
  SC_THREAD(sequence);
  for (int64_t tile = 0; tile < run.machine.tiles; ++tile) {
    tiles_.emplace_back(fmt::format("tile{}", tile).c_str(), tile, superstep_, sync_);
    if (run.options.traced_tiles.contains(tile)) tiles_.back().trace();
  }
}

Chip::~Chip() {
  // The kernel searches its lists from the front and fills gaps from the back, so any other order
  // takes quadratic time.
  tiles_.pop_front();
  while (!tiles_.empty()) tiles_.pop_back();
}

void Chip::stop_tiles() {
  for (auto tile = tiles_.rbegin(); tile != tiles_.rend(); ++tile) tile->stop();
}

void Chip::finish() {
  if (failure_) std::rethrow_exception(failure_);
  std::vector<TileUse> uses;
  std::vector<size_t> unfinished;
  for (const Tile& tile : tiles_) {
    if (!tile.has_arrived()) unfinished.push_back(uses.size());
    uses.push_back(tile.use());
  }
  ensure(finished_ && unfinished.empty(), "chip {} stopped at cycle {}; unfinished tiles: [{}]",
         index_, front_, fmt::join(unfinished, ", "));
  run_.timing.tiles.push_back(std::move(uses));
  run_.timing.cycles = std::max(run_.timing.cycles, front_);
}

void Chip::sequence() {
  // The kernel would turn an exception that leaves a process into a report of its own.
  try {
    for_each_executed_step(run_.program, run_.program.chips[index_].main, [&](const Step& step) {
      std::visit([&](const auto& action) { perform(action, step.row); }, step.action);
    });
    run_tiles();
    finished_ = true;
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

void Chip::perform(const ComputeStep& step, RowId row) {
  if (superstep_.stages.size() == kMaxStages) run_tiles();
  queue(run_.times.of(step), TimeKind::Compute, row);
}

void Chip::perform(const ExchangeStep& step, RowId row) {
  barrier(row);
  queue(run_.times.of(step), TimeKind::Exchange, row);
}

void Chip::perform(const OffChipStep& step, RowId row) {
  barrier(row);
  const sc_core::sc_time start = sc_core::sc_time_stamp();
  sc_core::sc_time end = start;
  for (const OffChipCopy& copy : step.copies) end = std::max(end, transport(copy));
  hold_tiles(clock_.covering(end - start), TimeKind::OffChip, row);
  run_.timing.off_chip_transfers += std::ssize(step.copies);
  ++run_.timing.off_chip_steps;
}

/// Returns the time at which the copy is complete.
sc_core::sc_time Chip::transport(const OffChipCopy& copy) {
  const Bytes bytes = copy.layout.padded_bytes();
  run_.timing.activity.add({.host_bytes = bytes});
  sc_core::sc_time end;
  for (Bytes offset = 0; offset < bytes; offset += kMaxTransactionBytes) {
    tlm::tlm_generic_payload payload;
    payload.set_command(copy.direction == Direction::Load ? tlm::TLM_READ_COMMAND
                                                          : tlm::TLM_WRITE_COMMAND);
    payload.set_address(offset);
    payload.set_data_length(std::min(bytes - offset, kMaxTransactionBytes));
    payload.set_streaming_width(payload.get_data_length());
    sc_core::sc_time delay;
    host->b_transport(payload, delay);
    ensure(payload.is_response_ok(), "the host answered {}", payload.get_response_string());
    end = std::max(end, sc_core::sc_time_stamp() + delay);
  }
  return end;
}

void Chip::queue(const StepTime& time, TimeKind kind, RowId row) {
  superstep_.stages.push_back({time.cycles, kind, row});
  run_.timing.activity.add(time.activity);
}

void Chip::run_tiles() {
  if (superstep_.stages.empty()) return;
  sync_.release_and_wait();
  for (const Superstep::Stage& stage : superstep_.stages) {
    move_front(stage.front, stage.kind, stage.row);
  }
  superstep_.stages.clear();
  ensure(clock_.now() == front_, "the kernel is at cycle {}, not {}", clock_.now(), front_);
}

void Chip::barrier(RowId row) {
  run_tiles();
  hold_tiles(run_.machine.sync.cycles, TimeKind::Sync, row);
  ++run_.timing.activity.syncs;
}

void Chip::hold_tiles(Cycles cycles, TimeKind kind, RowId row) {
  sc_core::wait(clock_.until(front_ + cycles));
  superstep_.start = clock_.now();
  move_front(superstep_.start, kind, row);
}

void Chip::move_front(Cycles front, TimeKind kind, RowId row) {
  run_.timing.rows[row].add(kind, front - front_);
  if (run_.options.timeline) run_.timing.timeline.push_back({index_, row, kind, front_, front});
  front_ = front;
}

}  // namespace quiltsim
