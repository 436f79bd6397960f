#include "simulator/system/chip.h"

#include <fmt/format.h>

#include <algorithm>

#include "simulator/step_walk.h"

namespace quiltsim {
namespace {

/// Bounds the queue when a loop has no barrier. Tiles keep their own times across such a cut.
constexpr size_t kMaxParts = 1024;
constexpr int64_t kStepsBetweenReports = 4096;

/// A chip's share of the timeline, divided among `lanes`.
Lane new_lane(const Run& run, size_t lanes) {
  constexpr size_t kFewestSlices = 64;
  return Lane(
      std::max(kFewestSlices, run.options.timeline_slices / run.program.chip_count() / lanes));
}

}  // namespace

Chip::Chip(const sc_core::sc_module_name& name, int64_t index, const Run& run,
           OffChipNetwork& network)
    : sc_module(name),
      index_(index),
      run_(run),
      network_(network),
      clock_(run.machine.clock_hz),
      sync_("sync", run.machine.tiles, clock_),
      timeline_{new_lane(run, 1)} {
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

bool Chip::abandon() {
  if (finished_ || failure_) return false;
  abandoned_ = true;
  landed_.notify(sc_core::SC_ZERO_TIME);
  return true;
}

void Chip::stop_tiles() {
  for (auto tile = tiles_.rbegin(); tile != tiles_.rend(); ++tile) tile->stop();
}

void Chip::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Chip::finish() {
  if (!finished_ || tickets_.any()) {
    throw InvalidProgram(fmt::format("invalid program: at cycle {}, chip {} {}", front_, index_,
                                     finished_ ? "ends during a copy" : "waits for ever"));
  }
  std::vector<TileUse> uses;
  for (const Tile& tile : tiles_) {
    ensure(tile.has_arrived(), "tile {} of chip {} did not finish", uses.size(), index_);
    uses.push_back(tile.use());
  }
  for (const auto& [parts, outcome] : outcomes_) {
    for (const auto& [cycles, count, kind] : parts) {
      for (size_t tile = 0; outcome.repeats > 0 && tile < std::min(count, uses.size()); ++tile)
        uses[tile].add(kind, cycles[tile] * outcome.repeats);
    }
  }
  run_.timing.tiles.push_back(std::move(uses));
  if (run_.options.timeline_slices > 0) run_.timing.timelines.push_back(std::move(timeline_));
  run_.timing.cycles = std::max(run_.timing.cycles, front_);
}

void Chip::sequence() {
  // The kernel would turn an exception that leaves a process into a report of its own.
  try {
    const auto& stages = run_.program.chips;
    int64_t steps = 0;
    for_each_executed_step(
        run_.program, stages[index_ % stages.size()].main, [&](const Step& step) {
          // The caller stops a long run by throwing from here.
          if (++steps % kStepsBetweenReports == 0 && run_.options.progress)
            run_.options.progress("timing", 0);
          std::visit([&](const auto& action) { perform(action, step.row); }, step.action);
        });
    run_tiles();
    finished_ = true;
  } catch (const std::exception&) {
    if (!abandoned_) failure_ = std::current_exception();
  }
}

void Chip::perform(const ComputeStep& step, RowId row) {
  if (superstep_.parts.size() == kMaxParts) run_tiles();
  queue(run_.times.of(step), TimeKind::Compute, row);
}

void Chip::perform(const ExchangeStep& step, RowId row) {
  barrier(row);
  queue(run_.times.of(step), TimeKind::Exchange, row);
}

void Chip::perform(const OffChipStep& step, RowId row) {
  const auto takes_time = [&](const OffChipCopy& copy) { return run_.program.takes_time(copy); };
  if (std::ranges::none_of(step.copies, takes_time)) return;
  barrier(row);
  std::vector<Started> awaited;
  const int64_t before = run_.timing.off_chip_transfers;
  for (const OffChipCopy& copy : step.copies) {
    if (!takes_time(copy) || (copy.background && !tickets_.admits(*copy.background))) continue;
    const Started started = {network_.start(copy, index_, landed_),
                             copy.row.valid() ? copy.row : row};
    copy.background ? tickets_.start(*copy.background, started) : awaited.push_back(started);
    if (copy.background && run_.options.timeline_slices > 0) unrecorded_.push_back(started);
    ++run_.timing.off_chip_transfers;
  }
  if (run_.timing.off_chip_transfers > before) ++run_.timing.off_chip_steps;
  await(awaited, row);
}

void Chip::perform(const AwaitStep& step, RowId row) {
  gather_tiles();
  await(tickets_.redeem(step), row);
  record_landed_copies();
}

/// A copy whose end is unknown has not started, or waits behind these, so lanes stay in order.
void Chip::record_landed_copies() {
  std::ranges::stable_sort(unrecorded_, {}, [](const Started& copy) { return copy.flight->start; });
  for (const auto& [flight, row] : unrecorded_) {
    if (!flight->end) continue;
    Lane& lane = timeline_.background.try_emplace(flight->port, new_lane(run_, 4)).first->second;
    lane.add({row, TimeKind::OffChip, clock_.nearest(flight->start), clock_.nearest(*flight->end)});
  }
  std::erase_if(unrecorded_, [](const Started& copy) { return copy.flight->end.has_value(); });
}

void Chip::await(const std::vector<Started>& copies, RowId row) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the clock moves while we wait.
  const sc_core::sc_time start = sc_core::sc_time_stamp();
  sc_core::sc_time met = start, end = start;
  Port slowest = Port::Host;
  for (const auto& [flight, its_row] : copies) {
    while (!flight->end) {
      sc_core::wait(landed_);
      if (abandoned_) throw InvalidProgram("a copy never lands");
    }
    met = std::max(met, flight->start);
    if (*flight->end > end)
      std::tie(end, slowest, row) = std::tuple(*flight->end, flight->port, its_row);
  }
  const Cycles idle = clock_.covering(met - start);
  front_ += idle;
  const Cycles cycles = clock_.covering(end - start) - idle;
  hold_tiles(cycles, TimeKind::OffChip, row);
  if (slowest == Port::Remote) run_.timing.rows[row].remote += cycles;
  if (slowest == Port::Link) run_.timing.rows[row].link += cycles;
}

void Chip::queue(const StepTime& time, TimeKind kind, RowId row) {
  superstep_.parts.push_back({time.cycles, kind, row});
  run_.timing.activity.add(time.activity);
}

void Chip::run_tiles() {
  if (superstep_.parts.empty()) return;
  sync_.release_and_wait();
  close_superstep();
}

/// Runs the tiles up to a point where they wait for each other. If they also began together, an
/// equal superstep always ends alike, so they run it only once.
void Chip::gather_tiles() {
  if (superstep_.parts.empty() || superstep_.start != front_ || !run_.options.traced_tiles.empty())
    return run_tiles();
  std::vector<PartKey> key;
  for (const Superstep::Part& part : superstep_.parts)
    key.emplace_back(part.cycles.data(), part.cycles.size(), part.kind);
  Outcome& outcome = outcomes_[std::move(key)];
  if (outcome.fronts.empty()) {
    sync_.release_and_wait();
    for (const Superstep::Part& part : superstep_.parts)
      outcome.fronts.push_back(part.front - front_);
  } else {
    ++outcome.repeats;
    for (size_t k = 0; k < outcome.fronts.size(); ++k)
      superstep_.parts[k].front = front_ + outcome.fronts[k];
    sc_core::wait(clock_.until(superstep_.parts.back().front));
  }
  close_superstep();
}

void Chip::close_superstep() {
  for (const Superstep::Part& part : superstep_.parts) {
    move_front(part.front, part.kind, part.row);
  }
  superstep_.parts.clear();
  ensure(clock_.now() == front_, "the kernel is at cycle {}, not {}", clock_.now(), front_);
}

void Chip::barrier(RowId row) {
  gather_tiles();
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
  busy_ += front - front_;
  if (run_.options.timeline_slices > 0) timeline_.front.add({row, kind, front_, front});
  front_ = front;
}

}  // namespace quiltsim
