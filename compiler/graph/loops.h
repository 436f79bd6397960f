#pragma once

#include "compiler/graph/graph.h"

namespace quiltsim {

using Loops = Table<LoopId, Loop>;

/// A loop and those around it, from the outermost. Empty for no loop.
std::vector<LoopId> nest_of(const Loops& loops, LoopId loop);

/// How many times a loop's body runs while its section runs once. For no loop, 1.
int64_t total_trips(const Loops& loops, LoopId loop);

/// For each loop, the first and the last of some items that lie in it, given each item's loop.
Table<LoopId, Interval> loop_spans(const Loops& loops, std::span<const LoopId> items);

/// Widens a value's life to the whole of each loop that it enters or leaves.
Interval life_through_loops(const Loops& loops, std::span<const LoopId> items,
                            const Table<LoopId, Interval>& spans, Interval life);

}  // namespace quiltsim
