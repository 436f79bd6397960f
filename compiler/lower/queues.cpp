#include "compiler/lower/queues.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/lower/load_parts.h"
#include "compiler/lower/temporaries.h"

namespace quiltsim {
namespace {

/// How many steps a transfer may be queued before its place, or awaited after it.
constexpr int64_t kReach = 256;
/// An exchange that is further ahead than this many computations only delays more urgent ones.
constexpr int kExchangeLead = 2;
/// Transfers may fill a tile this far. The rest is for code, and for gaps between buffers.
constexpr double kUsableShare = 0.9;

using Uses = std::vector<draft::Use>;

bool clash(const draft::Use& one, const draft::Use& other) {
  if (one.buffer != other.buffer || !(one.writes || other.writes)) return false;
  const bool other_slabs = one.slab.op == other.slab.op && one.slab.number != other.slab.number &&
                           std::min(one.slab.number, other.slab.number) >= 0;
  return !((one.is_part || other.is_part) && other_slabs);
}

bool clash(const Uses& one, const Uses& other) {
  return std::ranges::any_of(one, [&](const draft::Use& use) {
    return std::ranges::any_of(other, [&](const draft::Use& its) { return clash(use, its); });
  });
}

bool runs_with(const draft::Step& one, const draft::Step& other) {
  return one.section == other.section && one.loop == other.loop;
}

bool syncs(const draft::Step& step) {
  const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
  return off_chip && !can_queue(step) &&
         std::ranges::any_of(off_chip->copies, [](const draft::Copy& copy) {
           return copy.buffer.valid() && copy.takes_time();
         });
}

/// Whether `step` has the host put in or take out a remote tensor that `transfer` uses.
bool hands_over(const draft::Step& step, const draft::Step& transfer) {
  const auto* host = std::get_if<draft::OffChip>(&step.action);
  const auto* queued = std::get_if<draft::OffChip>(&transfer.action);
  if (!host || !queued || step.queued) return false;
  const draft::Copy& own = queued->copies[0];
  return std::ranges::any_of(host->copies, [&](const draft::Copy& copy) {
    const RemoteId remote = copy.remote_write();
    return std::ranges::count(copy.remote_reads(), own.remote_write()) > 0 ||
           (remote.valid() &&
            (remote == own.remote_write() || std::ranges::count(own.remote_reads(), remote) > 0));
  });
}

/// Steps stay in their order. A transfer's start and its await each go in front of one of them.
class Queuer {
 public:
  Queuer(Draft& draft, Bytes budget)
      : draft_(draft),
        lives_(draft.buffers.size(), {0, std::ssize(draft.steps)}),
        room_(draft.steps.size() + 1,
              static_cast<Bytes>(kUsableShare * static_cast<double>(budget))),
        uses_(draft.steps.size()),
        starts_(draft.steps.size()),
        awaits_(draft.steps.size()) {
    const Temporaries temporaries = temporaries_of(draft);
    std::vector<Bytes> changes(draft.steps.size() + 1);
    for (size_t k = 0; k < temporaries.ids.size(); ++k) {
      const Block& block = temporaries.blocks[k];
      lives_[temporaries.ids[k]] = {block.first_step, block.last_step};
      changes[block.first_step] += block.bytes;
      changes[block.last_step + 1] -= block.bytes;
    }
    // Residents are spread over the tiles later, so each tile has about their mean.
    Bytes residents = 0;
    int64_t tiles = 1;
    for (const Buffer& buffer : draft.buffers) {
      residents += buffer.stored ? buffer.bytes * buffer.width : 0;
      tiles = std::max(tiles, buffer.width);
    }
    Bytes live = residents / tiles;
    for (size_t k = 0; k < changes.size(); ++k) room_[k] -= live += changes[k];
    for (size_t k = 0; k < draft.steps.size(); ++k)
      for_each_use(draft.steps[k], [&](const draft::Use& use) { uses_[k].push_back(use); });
  }

  void run() {
    steps_ = std::exchange(draft_.steps, {});
    for (int64_t first = 0; first < std::ssize(steps_);) {
      if (syncs(steps_[first])) {
        draft_.steps.push_back(steps_[first++]);
        continue;
      }
      const int64_t end = end_of_stretch(first);
      add_stretch(first, end);
      first = end;
    }
  }

 private:
  bool is_exchange(int64_t k) const {
    return std::holds_alternative<draft::Exchange>(steps_[k].action);
  }

  /// A stretch begins with a sync and ends with nothing in flight. It holds no loop's edge, and no
  /// copy that depends on one by other tiles.
  int64_t end_of_stretch(int64_t first) const {
    std::set<RemoteId> read, written;
    for (int64_t k = first; k < std::ssize(steps_); ++k) {
      const draft::Step& step = steps_[k];
      if (!runs_with(step, steps_[first]) || syncs(step)) return k;
      if (!can_queue(step) || is_exchange(k)) continue;
      const draft::Copy& copy = std::get<draft::OffChip>(step.action).copies[0];
      for (const RemoteId remote : copy.remote_reads()) {
        if (written.contains(remote)) return k;
        read.insert(remote);
      }
      if (const RemoteId remote = copy.remote_write();
          remote.valid() && (read.contains(remote) || !written.insert(remote).second))
        return k;
    }
    return std::ssize(steps_);
  }

  /// Keeps a transfer's buffers during step `position` too, if there is room.
  bool keep_buffers(int64_t transfer, int64_t position, bool anyway = false) {
    std::set<BufferId> more;
    Bytes bytes = 0;
    for (const draft::Use& use : uses_[transfer]) {
      const Interval life = lives_[use.buffer];
      if ((position < life.low || position > life.high) && more.insert(use.buffer).second)
        bytes += draft_.buffers[use.buffer].bytes;
    }
    if (bytes > 0 && bytes > room_[position] && !anyway) return false;
    room_[position] -= bytes;
    for (const BufferId id : more)
      lives_[id] = {std::min(lives_[id].low, position), std::max(lives_[id].high, position)};
    return true;
  }

  /// Transfers of one kind keep their order, since queues serve them in that.
  int64_t earliest_start(int64_t transfer, int64_t floor) {
    int64_t place = transfer;
    for (int lead = 0; place > std::max(floor, transfer - kReach); --place) {
      const int64_t passed = place - 1;
      if (hands_over(steps_[passed], steps_[transfer])) break;
      if (clash(uses_[passed], uses_[transfer])) {
        if (!steps_[passed].queued) break;
        floor = std::max(floor, starts_[passed]);
        if (floor > passed) break;
      }
      if (is_exchange(transfer) && std::holds_alternative<draft::Compute>(steps_[passed].action))
        ++lead;
      // The plan has counted on a second buffer, for the slab after the one at hand.
      const bool is_planned =
          is_exchange(transfer) && lead <= 1 && uses_[transfer][0].slab.number > 0;
      if (lead > kExchangeLead || !keep_buffers(transfer, passed, is_planned)) break;
    }
    return place;
  }

  /// A transfer that another follows is done when that one is.
  int64_t latest_await(int64_t transfer, int64_t end) {
    int64_t place = transfer + 1;
    for (; place < std::min(end, transfer + kReach); ++place) {
      if (clash(uses_[place], uses_[transfer])) {
        if (!steps_[place].queued) break;
        end = std::min(end, awaits_[place]);
      }
      if (!keep_buffers(transfer, place)) break;
    }
    return place;
  }

  void add_stretch(int64_t first, int64_t end) {
    std::vector<int64_t> transfers;
    std::array<int64_t, 2> floors = {first, first};
    for (int64_t k = first; k < end; ++k) {
      if (!can_queue(steps_[k])) continue;
      steps_[k].queued = Queued{Ticket(k)};
      transfers.push_back(k);
    }
    // What must be near its place comes first to the room that there is: loads take what is left.
    std::ranges::fill(starts_.begin() + first, starts_.begin() + end, first);
    for (const int64_t k : transfers) {
      if (is_exchange(k)) earliest_start(k, first);
    }
    for (auto k = transfers.rbegin(); k != transfers.rend(); ++k)
      awaits_[*k] = latest_await(*k, end);
    for (const int64_t k : transfers) {
      const bool is_store = !is_exchange(k) && !uses_[k][0].writes;
      int64_t& floor = floors[is_exchange(k) ? 1 : 0];
      starts_[k] = earliest_start(k, is_store ? first : floor);
      if (!is_store) floor = starts_[k];
    }
    const bool follows_sync =
        first > 0 && syncs(steps_[first - 1]) && runs_with(steps_[first - 1], steps_[first]);
    if (!transfers.empty() && !follows_sync) add(draft::Exchange{}, steps_[transfers[0]]);
    write_out(first, end, transfers);
  }

  template <typename Action>
  void add(Action action, const draft::Step& like) {
    draft_.steps.push_back({std::move(action), like.op, like.section, like.code, like.loop});
  }

  /// A start goes before the awaits of its place, so that the queues fill before a tile waits.
  void write_out(int64_t first, int64_t end, const std::vector<int64_t>& transfers) {
    std::vector<std::vector<int64_t>> starting(end - first + 1), ending = starting;
    for (const int64_t k : transfers) {
      starting[starts_[k] - first].push_back(k);
      ending[awaits_[k] - first].push_back(k);
    }
    std::set<int64_t> flying;
    for (int64_t place = first; place <= end; ++place) {
      for (const int64_t k : starting[place - first]) {
        for (const int64_t earlier : flying) {
          if (clash(uses_[earlier], uses_[k])) steps_[k].queued->after.emplace_back(earlier);
        }
        flying.insert(k);
        draft_.steps.push_back(steps_[k]);
      }
      for (const int64_t k : ending[place - first]) {
        flying.erase(k);
        add(draft::Await{.queued = Ticket(k), .uses = uses_[k]}, steps_[k]);
      }
      if (place < end && !steps_[place].queued) draft_.steps.push_back(steps_[place]);
    }
  }

  Draft& draft_;
  std::vector<draft::Step> steps_;
  Table<BufferId, Interval> lives_;
  std::vector<Bytes> room_;  ///< On a tile, during each step.
  std::vector<Uses> uses_;
  std::vector<int64_t> starts_, awaits_;
};

}  // namespace

void queue_transfers(Draft& draft, const Schedule& schedule, Bytes budget) {
  load_when_needed(draft, schedule);
  Queuer(draft, budget).run();
}

}  // namespace quiltsim
