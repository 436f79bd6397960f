#include "simulator/system/tile_array.h"

#include "simulator/off_chip_models.h"
#include "simulator/step_walk.h"
#include "simulator/tickets.h"
#include "target/checked.h"

namespace quiltsim {
namespace {

/// Bounds the queue when a loop has no barrier. Tiles keep their own times across such a cut.
constexpr size_t kMaxParts = 1 << 15;

}  // namespace

TileArray::TileArray(const Run& run, ChipTransfers* transfers, Report report)
    : run_(run),
      clock_(run.machine.clock_hz),
      report_(std::move(report)),
      superstep_{.transfers = transfers},
      sync_("sync", run.machine.tiles, clock_) {
  for (int64_t tile = 0; tile < run.machine.tiles; ++tile) {
    tiles_.emplace_back(fmt::format("tile{}", tile).c_str(), tile, superstep_, sync_);
    if (run.options.traced_tiles.contains(tile)) tiles_.back().trace();
  }
  if (!transfers) return;
  for_each_step(run.program, [&](const Step& step) {
    if (!step.queued) return;
    queued_kinds_[step.queued->ticket] =
        std::holds_alternative<ExchangeStep>(step.action) ? TimeKind::Exchange : TimeKind::OffChip;
  });
}

TileArray::~TileArray() {
  // The kernel searches its lists from the front and fills gaps from the back, so any other order
  // takes quadratic time.
  tiles_.pop_front();
  while (!tiles_.empty()) tiles_.pop_back();
}

void TileArray::stop() {
  for (auto tile = tiles_.rbegin(); tile != tiles_.rend(); ++tile) tile->stop();
}

void TileArray::add(Superstep::Part part, const void* identity) {
  superstep_.parts.push_back(part);
  key_.emplace_back(identity, std::ssize(part.cycles), part.kind);
  if (superstep_.parts.size() == kMaxParts) run(false);
}

void TileArray::add_errand(const Step* step, Ticket awaited, TimeKind kind, RowId row,
                           const Shape* counters) {
  errands_.push_back({superstep_.parts.size(), step, awaited, counters});
  key_.emplace_back(nullptr, -1 - (step && step->queued ? step->queued->ticket : awaited).value,
                    kind);
  add({.kind = kind, .row = row}, nullptr);
}

void TileArray::add_compute(const Step& step) {
  const StepTime& time = run_.times.of(std::get<ComputeStep>(step.action));
  run_.timing.activity.add(time.activity);
  add({time.cycles, TimeKind::Compute, step.row}, time.cycles.data());
}

void TileArray::add_exchange(const Step& step) {
  const auto& exchange = std::get<ExchangeStep>(step.action);
  const StepTime& time = run_.times.of(exchange);
  run_.timing.activity.add(time.activity);
  if (exchange.moves.empty() && !step.queued) return;
  const OffChipModels* models = run_.options.models;
  if (!step.queued && at_rest_ && !(models && models->attach_fabric))
    return add({time.cycles, TimeKind::Exchange, step.row}, time.cycles.data());
  key_.emplace_back(&step, 0, TimeKind::Exchange);
  add_errand(&step, {}, TimeKind::Exchange, step.row);
}

void TileArray::add_queued_copies(const Step& step, Shape counters) {
  const Bytes round = page_bytes(run_.machine) * run_.passages->channels();
  for (const OffChipCopy& copy : std::get<OffChipStep>(step.action).copies) {
    Bytes& moved = run_.timing.activity.remote_bytes;
    moved = checked_sum(moved, copy.bytes(1));
    // Where a window begins decides which channels its pages lie in.
    const RemoteOrder& order = *order_of(copy, run_.orders);
    Shape shift(copy.layout.shape.size());
    for (size_t dim = 0; copy.window && dim < shift.size(); ++dim)
      shift[dim] = copy.window->starts[dim].at(counters) - copy.window->starts[dim].offset;
    const Bytes start = order.by_cell() ? 0 : order.offset_of(copy, std::move(shift));
    key_.emplace_back(&step, start % round, TimeKind::OffChip);
  }
  add_errand(&step, {}, TimeKind::OffChip, step.row, &counters_.emplace_back(std::move(counters)));
}

bool TileArray::add_await(Ticket ticket, RowId row) {
  const auto kind = queued_kinds_.find(ticket);
  if (kind != queued_kinds_.end()) add_errand(nullptr, ticket, kind->second, row);
  return kind != queued_kinds_.end();
}

void TileArray::add_fixed(std::span<const Step> steps,
                          const std::function<void(const Step&)>& add_step) {
  Timing& timing = run_.timing;
  const auto [place, is_new] = fixed_.try_emplace(steps.data());
  Fixed& fixed = place->second;
  if (is_new) {
    // The steps are added to an empty superstep and empty totals, which are then put aside.
    const auto swap = [&] {
      std::swap(superstep_.parts, fixed.parts);
      std::swap(errands_, fixed.errands);
      std::swap(timing.activity, fixed.activity);
      std::swap(timing.off_chip_transfers, fixed.transfers);
      std::swap(timing.off_chip_steps, fixed.off_chip_steps);
      std::swap(counters_, fixed.counters);
    };
    const size_t known = key_.size();
    swap();
    std::ranges::for_each(steps, add_step);
    swap();
    key_.resize(known);
  }
  if (superstep_.parts.size() + fixed.parts.size() >= kMaxParts) run(false);
  for (const Errand& errand : fixed.errands)
    errands_.emplace_back(errand).part += superstep_.parts.size();
  superstep_.parts.insert(superstep_.parts.end(), fixed.parts.begin(), fixed.parts.end());
  key_.emplace_back(&fixed, 0, TimeKind::Exchange);
  timing.activity.add(fixed.activity);
  timing.off_chip_transfers += fixed.transfers;
  timing.off_chip_steps += fixed.off_chip_steps;
}

/// Returns the jobs that the parts point at.
std::vector<JobPtr> TileArray::start_errands() {
  std::vector<JobPtr> jobs;
  for (const auto& [number, step, awaited, counters] : errands_) {
    Superstep::Part& part = superstep_.parts[number];
    if (!step) {
      if (auto node = queued_.extract(awaited)) part.job = jobs.emplace_back(node.mapped()).get();
      part.awaits = part.job != nullptr;
      continue;
    }
    const JobPtr job =
        jobs.emplace_back(counters ? superstep_.transfers->make(resolved(*step, 0, *counters))
                                   : superstep_.transfers->make(*step));
    job->listener = [this, &told = *job](int64_t tile) { tiles_[tile].tell(told, clock_); };
    part.job = job.get();
    part.opens = true;
    part.awaits = !step->queued;
    if (!step->queued) continue;
    for (const Ticket ticket : step->queued->after) {
      if (const auto earlier = queued_.find(ticket); earlier != queued_.end())
        job->follow(job, *earlier->second);
    }
    if (!queued_.emplace(step->queued->ticket, job).second) refuse_restart(step->queued->ticket);
  }
  return jobs;
}

void TileArray::run(bool then_meet) {
  if (superstep_.parts.empty()) return;
  const bool is_closed = errands_.empty() || (at_rest_ && queued_.empty() && !run_.options.models);
  if (!then_meet || !together_ || !is_closed || !run_.options.traced_tiles.empty()) {
    run_tiles(nullptr);
  } else if (const auto known = outcomes_.find(key_); known != outcomes_.end()) {
    repeat(known->second);
  } else {
    Outcome outcome;
    run_tiles(&outcome);
    if (errands_.empty() || queued_.empty()) outcomes_.emplace(key_, std::move(outcome));
  }
  for (const Superstep::Part& part : superstep_.parts) report_(part.front, part.kind, part.row);
  const Cycles front = superstep_.parts.back().front;
  ensure(clock_.now() == front, "the kernel is at cycle {}, not {}", clock_.now(), front);
  superstep_.parts.clear();
  errands_.clear();
  counters_.clear();
  key_.clear();
  together_ = false;
}

void TileArray::run_tiles(Outcome* record) {
  const std::vector<JobPtr> jobs = start_errands();
  for (size_t k = 0; record && !errands_.empty() && k < tiles_.size(); ++k)
    record->uses.emplace_back(tiles_[k].use().compute, tiles_[k].use().exchange);
  sync_.release_and_wait();
  if (!record) return;
  for (const Superstep::Part& part : superstep_.parts)
    record->fronts.push_back(part.front - superstep_.start);
  for (size_t k = 0; k < record->uses.size(); ++k) {
    auto& [compute, exchange] = record->uses[k];
    compute = tiles_[k].use().compute - compute;
    exchange = tiles_[k].use().exchange - exchange;
  }
}

void TileArray::repeat(Outcome& outcome) {
  ++outcome.repeats;
  for (size_t k = 0; k < outcome.fronts.size(); ++k)
    superstep_.parts[k].front = superstep_.start + outcome.fronts[k];
  sc_core::wait(clock_.until(superstep_.parts.back().front));
}

void TileArray::restart(Cycles time) {
  superstep_.start = time;
  together_ = true;
  at_rest_ = !superstep_.transfers || superstep_.transfers->come_to_rest();
}

std::vector<TileUse> TileArray::uses() const {
  std::vector<TileUse> uses;
  for (const Tile& tile : tiles_) {
    ensure(tile.has_arrived(), "tile {} did not finish", uses.size());
    uses.push_back(tile.use());
  }
  for (const auto& [key, outcome] : outcomes_) {
    for (size_t tile = 0; tile < outcome.uses.size(); ++tile) {
      uses[tile].compute += outcome.uses[tile].first * outcome.repeats;
      uses[tile].exchange += outcome.uses[tile].second * outcome.repeats;
    }
    if (outcome.repeats == 0 || !outcome.uses.empty()) continue;
    for (const auto& [cycles, count, kind] : key) {
      for (int64_t tile = 0; tile < std::min(count, std::ssize(uses)); ++tile)
        uses[tile].add(kind, static_cast<const Cycles*>(cycles)[tile] * outcome.repeats);
    }
  }
  return uses;
}

}  // namespace quiltsim
