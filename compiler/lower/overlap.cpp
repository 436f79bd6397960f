#include "compiler/lower/overlap.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <utility>

#include "compiler/lower/queues.h"

namespace quiltsim {
namespace {

/// At most one tile in this many is set aside.
constexpr int64_t kIoTileShare = 8;
/// Overlap is not worth a second round of planning for less than this share of the time.
constexpr double kLeastGain = 0.01;

/// The rest is for code, and for gaps between buffers.
Bytes usable(Bytes budget) { return budget * 3 / 4; }

/// One message for each cell, between its own tile and its folded place.
Route io_route(const Layout& layout, int64_t io_tiles, Direction direction,
               const Machine& machine) {
  const std::vector<int32_t> tiles = tiles_of(layout);
  Route route{.transfer = {.shapes = {{.bytes = layout.cell_bytes()}}}};
  std::vector<int64_t> messages(io_tiles);
  for (const int32_t tile : tiles) {
    const auto [io_tile, offset] = folded(layout, io_tiles, tile);
    const auto far = static_cast<int32_t>(io_tile);
    const auto place = static_cast<int32_t>(offset);
    route.transfer.messages.push_back(direction == Direction::Load ? Message{far, tile, place, 0}
                                                                   : Message{tile, far, 0, place});
    ++messages[io_tile];
  }
  const int64_t own = tiles.back() + 1, io = std::min(io_tiles, own);
  count_code(route, direction == Direction::Load ? io : own,
             direction == Direction::Load ? own : io, machine);
  const auto busiest = static_cast<double>(std::ranges::max(messages));
  route.features[Feature::MessageWords] =
      busiest *
      static_cast<double>(ceil_div(layout.cell_bytes(), machine.exchange.bytes_per_cycle));
  route.features[Feature::MessageRuns] = busiest * static_cast<double>(machine.exchange.run_cycles);
  return route;
}

int64_t first_free_ticket(const Draft& draft) {
  int64_t first = 0;
  for (const draft::Step& step : draft.steps) {
    if (step.queued) first = std::max<int64_t>(first, step.queued->ticket.value + 1);
  }
  return first;
}

/// Copies of one step that go through the I/O tiles together.
struct Batch {
  std::vector<draft::Copy> copies;
  std::vector<draft::Move> moves;
  Bytes bytes = 0;  ///< On one I/O tile.
};

/// Host and link copies have buffers of their own, and run one micro-batch ahead or behind. Remote
/// copies share what is left, and stay within their section.
class Overlapper {
 public:
  Overlapper(Draft& draft, const Schedule& schedule, const Machine& machine, Bytes budget)
      : draft_(draft), schedule_(schedule), graph_(schedule.graph), machine_(machine) {
    const bool stores = std::ranges::any_of(graph_.ops, [](const Op& op) {
      return op.as<op::Store>() && port_of(op.as<op::Store>()->to) == Port::Remote;
    });
    standing_room_ = usable(budget) / (graph_.execution.remotes.empty() ? 1 : 4);
    store_room_ = stores ? usable(budget) / 3 : 0;
    load_room_ = usable(budget) - store_room_;
  }

  void run() {
    std::vector<draft::Step> steps = std::exchange(draft_.steps, {});
    // The standing buffers come first, because they take their room from the loads.
    std::vector<std::array<Batch, 2>> standing(steps.size());
    for (size_t k = 0; k < steps.size(); ++k) {
      for (const Direction direction : {Direction::Load, Direction::Store}) {
        Batch& batch = standing[k][static_cast<int>(direction)];
        batch = take(steps[k], false, direction, standing_room_);
        standing_room_ -= batch.bytes;
        load_room_ -= batch.bytes;
      }
    }
    for (size_t k = 0; k < steps.size(); ++k) {
      if (std::exchange(section_, steps[k].section) != section_) {
        enter({});
        await_stores(0);
      }
      enter(steps[k].loop);
      loop_.valid() ? add_in_loop(std::move(steps[k]))
                    : add_step(std::move(steps[k]), standing[k][0], standing[k][1]);
    }
    enter({});
    await_stores(0);
    start_loads_early();
    std::ranges::stable_sort(draft_.steps, {}, &draft::Step::section);
  }

 private:
  /// Moves those of a step's copies that fit in `room` to the I/O tiles.
  Batch take(draft::Step& step, bool remote, Direction direction, Bytes room) {
    Batch batch;
    auto* off_chip = std::get_if<draft::OffChip>(&step.action);
    if (!off_chip || step.queued) return batch;
    for (draft::Copy& copy : std::exchange(off_chip->copies, {})) {
      const bool wanted = (copy.port() == Port::Remote) == remote && copy.direction == direction &&
                          can_overlap(copy, graph_);
      if (!wanted || !stage(copy, room, batch)) off_chip->copies.push_back(copy);
    }
    return batch;
  }

  bool stage(draft::Copy copy, Bytes room, Batch& batch) {
    const Layout& layout = schedule_.placements[copy.tensor()]->layout;
    const int64_t io_tiles = graph_.execution.io_tiles;
    const Bytes bytes = round_up(ceil_div(layout.end_tile(), io_tiles) * layout.cell_bytes(),
                                 machine_.tile.vector_bytes);
    if (batch.bytes + bytes > room) return false;
    const bool standing = copy.port() != Port::Remote;
    const BufferId own = copy.buffer;
    copy.buffer = draft_.buffers.add({.bytes = bytes,
                                      .width = std::min(io_tiles, layout.end_tile()),
                                      .tensor = copy.tensor(),
                                      .first_tile = machine_.tiles,
                                      .standing = standing});
    copy.background = {Ticket(tickets_++), io_tiles, standing ? graph_.runs(Section::Forward) : 0};
    const Route*& route = routes_[{&layout, copy.direction}];
    if (!route) {
      route = draft_.io_routes
                  .emplace_back(
                      std::make_unique<Route>(io_route(layout, io_tiles, copy.direction, machine_)))
                  .get();
    }
    batch.moves.push_back(copy.direction == Direction::Load ? draft::Move{route, copy.buffer, own}
                                                            : draft::Move{route, own, copy.buffer});
    batch.copies.push_back(copy);
    batch.bytes += bytes;
    return true;
  }

  void enter(LoopId loop) {
    const std::vector<LoopId> nest = nest_of(graph_.loops, loop_ = loop);
    if (nest.empty() || std::exchange(outermost_, nest[0]) != nest[0]) loop_room_ = load_room_;
  }

  /// The next trip's slabs arrive while this one's are worked on.
  void add_in_loop(draft::Step step) {
    const Batch loads = take(step, true, Direction::Load, loop_room_);
    loop_room_ -= loads.bytes;
    const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
    if (!off_chip || !off_chip->copies.empty()) draft_.steps.push_back(std::move(step));
    if (loads.copies.empty()) return;
    await(loads, section_);
    exchange(loads);
    add(loads, draft::OffChip{loads.copies, draft::Trip::Next}, section_);
    add(loads, draft::OffChip{loads.copies, draft::Trip::First}, section_);
    draft_.steps.back().loop = graph_.loops[loop_].outer;
    const auto before = std::find_if(
        draft_.steps.rbegin() + 1, draft_.steps.rend(), [&](const draft::Step& earlier) {
          return std::ranges::count(nest_of(graph_.loops, earlier.loop), loop_) == 0;
        });
    std::rotate(before.base(), draft_.steps.end() - 1, draft_.steps.end());
  }

  void add_step(draft::Step step, const Batch& inward, const Batch& outward) {
    const Batch loads = take(step, true, Direction::Load, load_room_);
    const Batch stores = take(step, true, Direction::Store, store_room_);
    const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
    if (!off_chip || !off_chip->copies.empty()) draft_.steps.push_back(std::move(step));

    await(outward, section_);
    exchange(outward);
    start(outward, section_);
    await(outward, Section::Finish);

    if (!stores.copies.empty()) {
      await_stores(store_room_ - stores.bytes);
      exchange(stores);
      start(stores, section_);
      flying_stores_.emplace_back(stores, section_);
      flying_bytes_ += stores.bytes;
    }
    if (!loads.copies.empty()) load_starts_.emplace_back(draft_.steps.size(), loads.bytes);
    start(loads, section_);
    await(loads, section_);
    exchange(loads);

    start(inward, Section::Start);
    await(inward, section_);
    exchange(inward);
    start(inward, section_);
  }

  template <typename Action>
  void add(const Batch& batch, Action action, Section section) {
    if (batch.copies.empty()) return;
    const auto op = static_cast<size_t>(batch.copies[0].op - graph_.ops.data());
    draft_.steps.push_back({std::move(action), op, section, {}, loop_});
  }
  void start(const Batch& batch, Section section) {
    add(batch, draft::OffChip{batch.copies}, section);
  }
  void await(const Batch& batch, Section section) {
    add(batch, draft::Await{batch.copies}, section);
  }
  void exchange(const Batch& batch) { add(batch, draft::Exchange{batch.moves}, section_); }

  void await_stores(Bytes most_flying) {
    for (; flying_bytes_ > most_flying; flying_stores_.pop_front()) {
      const auto& [batch, section] = flying_stores_.front();
      await(batch, section);
      flying_bytes_ -= batch.bytes;
    }
  }

  /// Whether `start` must stay behind a step: one that writes what it reads, or that would have to
  /// wait for it.
  static bool holds_back(const draft::Step& step, const draft::Step& start) {
    if (step.section != start.section)
      return step.section != Section::Start && step.section != Section::Finish;
    const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
    const auto is_read = [&](RemoteId remote) {
      return std::ranges::any_of(
          std::get<draft::OffChip>(start.action).copies,
          [&](const draft::Copy& load) { return std::ranges::count(load.remote_reads(), remote); });
    };
    return step.loop.valid() ||
           (off_chip && std::ranges::any_of(off_chip->copies, [&](const draft::Copy& copy) {
              return (copy.port() == Port::Remote && !copy.background) ||
                     is_read(copy.remote_write());
            }));
  }

  /// Starts each remote load, in order, as soon as the I/O tiles have room for it.
  void start_loads_early() {
    std::vector<draft::Step>& steps = draft_.steps;
    std::vector<Bytes> held(steps.size());
    std::vector<std::pair<size_t, bool>> places(steps.size());
    for (size_t k = 0; k < steps.size(); ++k) places[k] = {k, true};
    size_t earliest = 0;
    for (const auto& [position, bytes] : load_starts_) {
      size_t place = position;
      while (place > earliest && held[place - 1] + bytes <= load_room_ &&
             !holds_back(steps[place - 1], steps[position]))
        --place;
      // The await and the exchange follow the start's old position.
      for (size_t k = place; k <= position + 2; ++k) held[k] += bytes;
      places[position] = {place, false};
      earliest = place;
    }
    std::vector<size_t> order(steps.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t k) { return places[k]; });
    std::vector<draft::Step> sorted;
    for (const size_t k : order) sorted.push_back(std::move(steps[k]));
    steps = std::move(sorted);
  }

  Draft& draft_;
  const Schedule& schedule_;
  const Graph& graph_;
  const Machine& machine_;
  Bytes standing_room_ = 0, load_room_ = 0, store_room_ = 0;
  Section section_ = Section::Start;
  LoopId loop_, outermost_;
  Bytes loop_room_ = 0;
  int64_t tickets_ = first_free_ticket(draft_);
  std::map<std::pair<const Layout*, Direction>, const Route*> routes_;
  std::deque<std::pair<Batch, Section>> flying_stores_;
  Bytes flying_bytes_ = 0;
  std::vector<std::pair<size_t, Bytes>> load_starts_;
};

}  // namespace

bool can_overlap(const draft::Copy& copy, const Graph& graph) {
  if (!copy.buffer.valid() || !copy.tensor().valid() || copy.op->as<op::RingRound>() ||
      !copy.takes_time())
    return false;
  // A slab that a loop stores is never one that it loads in a later trip.
  if (copy.op->site.loop.valid()) return copy.direction == Direction::Load;
  const Section section = copy.op->site.section;
  return copy.port() == Port::Remote || (is_looped(section) && graph.runs(section) > 1);
}

IoTileChoice choose_io_tiles(std::span<const StageEstimate> stages, const Machine& machine,
                             Bytes budget) {
  const auto tiles = static_cast<double>(machine.tiles);
  const auto rate = static_cast<double>(machine.exchange.bytes_per_cycle);
  const auto on_chip = [](const StageEstimate& stage) {
    return std::max(1.0, stage.micro_batch() - stage.overlappable_cycles);
  };
  // Few tiles make the exchange with them slow, and many starve the computation.
  double wanted = 0;
  for (const StageEstimate& stage : stages) {
    const auto bytes = static_cast<double>(stage.overlappable_bytes);
    // Cells' padding and small tensors fill the tiles unevenly.
    const auto room = 1.25 * static_cast<double>(stage.standing_bytes + 2 * stage.largest_phase);
    wanted = std::max({wanted, std::sqrt(bytes * tiles / (rate * on_chip(stage))),
                       room / static_cast<double>(std::max<Bytes>(usable(budget), 1))});
  }
  if (wanted == 0 || machine.tiles < 4) return {};
  const int64_t most = std::max<int64_t>(2, machine.tiles / kIoTileShare / 2 * 2);
  const int64_t chosen =
      std::min(most, round_up(std::llround(std::ceil(std::min(wanted, tiles))), 2));

  double before = 0, after = 0;
  const auto count = static_cast<double>(chosen);
  for (const StageEstimate& stage : stages) {
    const double busy = on_chip(stage) * tiles / (tiles - count) +
                        static_cast<double>(stage.overlappable_bytes) / (rate * count);
    before = std::max(before, stage.micro_batch());
    after = std::max({after, busy, stage.overlappable_cycles});
  }
  return {chosen, after < before * (1 - kLeastGain)};
}

void overlap_transfers(Draft& draft, const Schedule& schedule, const Machine& machine,
                       Bytes budget) {
  if (machine.exchange.overlaps) queue_transfers(draft, schedule, budget);
  if (schedule.graph.execution.io_tiles > 0) Overlapper(draft, schedule, machine, budget).run();
}

}  // namespace quiltsim
