#include "compiler/graph/loops.h"

#include <algorithm>

#include "target/checked.h"

namespace quiltsim {
namespace {

int64_t trips_within(const Loops& loops, std::span<const LoopId> nest, Shape& counters) {
  if (nest.empty()) return 1;
  const Loop& loop = loops[nest[0]];
  const int64_t trips =
      loop.trips ? std::clamp<int64_t>(loop.trips->at(counters), 0, loop.count) : loop.count;
  const auto rest = nest.subspan(1);
  const auto follows = [&](LoopId id) {
    return loops[id].trips && loops[id].trips->coefficient(nest[0].value) != 0;
  };
  if (std::ranges::none_of(rest, follows))
    return checked_product(trips, trips_within(loops, rest, counters));
  int64_t total = 0;
  for (int64_t& trip = counters[nest[0].value] = 0; trip < trips; ++trip)
    total = checked_sum(total, trips_within(loops, rest, counters));
  return total;
}

}  // namespace

std::vector<LoopId> nest_of(const Loops& loops, LoopId loop) {
  std::vector<LoopId> nest;
  for (; loop.valid(); loop = loops[loop].outer) nest.insert(nest.begin(), loop);
  return nest;
}

int64_t total_trips(const Loops& loops, LoopId loop) {
  Shape counters(loop.value + 1);
  return trips_within(loops, nest_of(loops, loop), counters);
}

Table<LoopId, Interval> loop_spans(const Loops& loops, std::span<const LoopId> items) {
  Table<LoopId, Interval> spans(loops.size(), {std::ssize(items), -1});
  for (int64_t item = 0; item < std::ssize(items); ++item) {
    for (const LoopId loop : nest_of(loops, items[item]))
      spans[loop] = {std::min(spans[loop].low, item), item};
  }
  return spans;
}

Interval life_through_loops(const Loops& loops, std::span<const LoopId> items,
                            const Table<LoopId, Interval>& spans, Interval life) {
  Interval wider = life;
  for (const LoopId loop : nest_of(loops, items[life.low])) {
    if (life.high > spans[loop].high) wider.low = std::min(wider.low, spans[loop].low);
  }
  for (const LoopId loop : nest_of(loops, items[life.high])) {
    if (life.low < spans[loop].low) wider.high = std::max(wider.high, spans[loop].high);
  }
  return wider;
}

}  // namespace quiltsim
