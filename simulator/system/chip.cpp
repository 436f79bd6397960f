#include "simulator/system/chip.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "simulator/system/fixed_runs.h"

namespace quiltsim {
namespace {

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
      transfers_(run.network ? std::make_unique<ChipTransfers>(index, run) : nullptr),
      ports_(run),
      tiles_(run, transfers_.get(),
             [this](Cycles front, TimeKind kind, RowId row) {
               if (kind == TimeKind::OffChip) run_.timing.rows[row].remote += front - front_;
               move_front(front, kind, row);
             }),
      timeline_{new_lane(run, 1)} {
  SC_THREAD(sequence);
}

void Chip::abandon() {
  if (!finished_) landed_.notify(sc_core::SC_ZERO_TIME);
}

std::string Chip::describe_state() const {
  if (!awaited_) return fmt::format("chip {} {}", index_, finished_ ? "has finished" : "is stuck");
  return fmt::format("chip {} waits for ever {}, from cycle {}", index_,
                     network_.describe_meeting(*awaited_->copy, index_), front_);
}

void Chip::finish() {
  if (tickets_.any() || tiles_.has_queued_steps()) {
    throw InvalidProgram(
        fmt::format("invalid program: at cycle {}, chip {} ends during a copy", front_, index_));
  }
  run_.timing.tiles.push_back(tiles_.uses());
  if (run_.options.timeline_slices > 0) run_.timing.timelines.push_back(std::move(timeline_));
  run_.timing.cycles = std::max(run_.timing.cycles, front_);
}

void Chip::sequence() {
  run_.session.guard([&] {
    const auto& stages = run_.program.chips;
    StepCursor cursor(run_.program, stages[index_ % stages.size()].main);
    // The user's models see each copy's own address.
    std::unordered_map<const Step*, size_t> runs;
    if (transfers_ && !run_.options.models) runs = fixed_runs(run_.program, run_.orders);
    bool launched = false;
    for (int64_t steps = 1; const Step* step = cursor.next(); ++steps) {
      // The caller stops a long run by throwing from here.
      if (steps % kStepsBetweenReports == 0 && run_.options.progress)
        run_.options.progress("timing", 0);
      if (step->row.valid() && !std::exchange(launched, true)) launch(step->row);
      const auto run = runs.find(step);
      if (run == runs.end()) {
        perform(*step, cursor);
        continue;
      }
      const std::span fixed(step, run->second);
      tiles_.add_fixed(fixed, [&](const Step& each) { perform(each, cursor); });
      cursor.skip(fixed.size() - 1);
    }
    tiles_.run(true);
    finished_ = true;
    run_.stalled();
  });
}

void Chip::launch(RowId row) {
  const Cycles cycles = clock_.covering(time_of(run_.machine.host.launch_seconds));
  if (cycles > 0) hold_tiles(cycles, TimeKind::OffChip, row);
}

void Chip::perform(const Step& step, const StepCursor& cursor) {
  const auto has_window = [](const OffChipCopy& copy) { return copy.window.has_value(); };
  std::visit(Overloaded{
                 [&](const ComputeStep&) { tiles_.add_compute(step); },
                 [&](const ExchangeStep&) {
                   if (!step.queued) barrier(step.row);
                   tiles_.add_exchange(step);
                 },
                 [&](const OffChipStep& off_chip) {
                   if (step.queued) return queue_copies(step, cursor);
                   if (std::ranges::none_of(off_chip.copies, has_window))
                     return perform_copies(step, step);
                   perform_copies(step, resolved(step, 0, cursor.counters()));
                 },
                 [&](const AwaitStep& await) { perform_await(await, step.row); },
                 [](const CallStep&) {},
             },
             step.action);
}

/// A link's leg runs later, when its other end comes, but it has no window to resolve.
Flight::Leg Chip::leg_of(const OffChipCopy& copy) {
  return [this, &copy](const FlightPtr& flight) {
    transfers_ ? transfers_->carry(copy, flight)
               : flight->land(clock_.at(ports_.carry(copy, clock_.now())));
  };
}

void Chip::queue_copies(const Step& step, const StepCursor& cursor) {
  const std::vector<OffChipCopy>& copies = std::get<OffChipStep>(step.action).copies;
  run_.timing.off_chip_transfers += std::ssize(copies);
  ++run_.timing.off_chip_steps;
  tiles_.add_queued_copies(step, cursor.counters());
}

void Chip::perform_copies(const Step& step, const Step& resolved) {
  const std::vector<OffChipCopy>& copies = std::get<OffChipStep>(step.action).copies;
  const auto takes_time = [&](const OffChipCopy& copy) { return run_.program.takes_time(copy); };
  if (std::ranges::none_of(copies, takes_time)) return;
  barrier(step.row);
  std::vector<Started> awaited;
  const int64_t before = run_.timing.off_chip_transfers;
  for (size_t k = 0; k < copies.size(); ++k) {
    const OffChipCopy& copy =
        copies[k].window ? std::get<OffChipStep>(resolved.action).copies[k] : copies[k];
    if (!takes_time(copy) || (copy.background && !tickets_.admits(*copy.background))) continue;
    const Started started = {network_.start(copy, index_, leg_of(copy), landed_),
                             copy.row.valid() ? copy.row : step.row, &copies[k]};
    copy.background ? tickets_.start(*copy.background, started) : awaited.push_back(started);
    if (copy.background && run_.options.timeline_slices > 0) unrecorded_.push_back(started);
    ++run_.timing.off_chip_transfers;
  }
  if (run_.timing.off_chip_transfers > before) ++run_.timing.off_chip_steps;
  await(awaited, step.row);
  for (const Started& started : awaited) {
    const auto* stream = std::get_if<StreamId>(&started.copy->endpoint);
    if (stream && run_.options.marks_host_copies)
      run_.timing.host_marks.push_back({*stream, front_, run_.timing.activity});
  }
}

void Chip::perform_await(const AwaitStep& step, RowId row) {
  bool for_all_tiles = step.tickets.empty();
  for (const Ticket ticket : step.tickets) for_all_tiles |= !tiles_.add_await(ticket, row);
  if (!for_all_tiles) return;
  tiles_.run(true);
  await(tickets_.redeem(step), row);
  record_landed_copies();
}

/// A copy whose end is unknown has not started, or waits behind these, so lanes stay in order.
void Chip::record_landed_copies() {
  std::ranges::stable_sort(unrecorded_, {}, [](const Started& copy) { return copy.flight->start; });
  for (const auto& [flight, row, copy] : unrecorded_) {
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
  for (const Started& started : copies) {
    const Flight& flight = *started.flight;
    while (!flight.end) {
      awaited_ = started;
      if (is_stalled()) run_.stalled();
      sc_core::wait(landed_);
      run_.session.rethrow();
    }
    awaited_.reset();
    met = std::max(met, flight.start);
    if (*flight.end > end)
      std::tie(end, slowest, row) = std::tuple(*flight.end, flight.port, started.row);
  }
  const Cycles idle = clock_.first_from(met) - clock_.nearest(start);
  front_ += idle;
  const Cycles cycles = clock_.first_from(end) - front_;
  hold_tiles(cycles, TimeKind::OffChip, row);
  if (slowest == Port::Remote) run_.timing.rows[row].remote += cycles;
  if (slowest == Port::Link) run_.timing.rows[row].link += cycles;
}

void Chip::barrier(RowId row) {
  tiles_.run(true);
  hold_tiles(run_.machine.sync.cycles, TimeKind::Sync, row);
  ++run_.timing.activity.syncs;
}

void Chip::hold_tiles(Cycles cycles, TimeKind kind, RowId row) {
  sc_core::wait(clock_.until(front_ + cycles));
  move_front(clock_.now(), kind, row);
  tiles_.restart(front_);
}

void Chip::move_front(Cycles front, TimeKind kind, RowId row) {
  run_.timing.rows[row].add(kind, front - front_);
  busy_ += front - front_;
  if (run_.options.timeline_slices > 0) timeline_.front.add({row, kind, front_, front});
  front_ = front;
}

}  // namespace quiltsim
