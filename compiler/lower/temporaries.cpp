#include "compiler/lower/temporaries.h"

#include <algorithm>

#include "vertices/vertices.h"

namespace quiltsim {
namespace {

/// One instruction cannot use a bank twice.
void keep_apart(const draft::Compute& compute, const Table<BufferId, int32_t>& block_of,
                Temporaries& temporaries) {
  const int32_t output = block_of[compute.operands.back()];
  for (const size_t k : reads_beside_stores(compute.routine->pattern.kernel)) {
    const BufferId read = compute.operands[k];
    if (read == compute.operands.back()) continue;  // Two parts of one join.
    if (output < 0 || block_of[read] < 0) {
      temporaries.streams_resident = true;
      continue;
    }
    temporaries.blocks[output].apart.push_back(block_of[read]);
    temporaries.blocks[block_of[read]].apart.push_back(output);
  }
}

void keep_through_loops(const Draft& draft, Temporaries& temporaries) {
  temporaries.first_loops.resize(temporaries.blocks.size());
  if (draft.loops.empty()) return;
  const std::vector<LoopId> loops = draft.step_loops();
  const Table<LoopId, Interval> spans = loop_spans(draft.loops, loops);
  for (size_t k = 0; k < temporaries.blocks.size(); ++k) {
    Block& block = temporaries.blocks[k];
    for (LoopId loop = loops[block.first_step]; loop.valid() && spans[loop].high < block.last_step;
         loop = draft.loops[loop].outer)
      temporaries.first_loops[k] = loop;
    const Interval life =
        life_through_loops(draft.loops, loops, spans, {block.first_step, block.last_step});
    block.first_step = static_cast<int32_t>(life.low);
    block.last_step = static_cast<int32_t>(life.high);
  }
}

}  // namespace

Temporaries temporaries_of(const Draft& draft) {
  Temporaries temporaries;
  Table<BufferId, int32_t> block_of(draft.buffers.size(), -1);
  Interval loop = {std::ssize(draft.steps), 0};
  for (int32_t step = 0; step < std::ssize(draft.steps); ++step) {
    const auto touch = [&](BufferId id, bool) {
      const Buffer& buffer = draft.buffers[id];
      if (buffer.stored) return;
      if (block_of[id] < 0) {
        block_of[id] = static_cast<int32_t>(temporaries.ids.size());
        temporaries.ids.push_back(id);
        temporaries.first_uses.push_back(step);
        temporaries.blocks.push_back({buffer.first_tile, buffer.first_tile + buffer.width,
                                      buffer.bytes * buffer.depth, step});
      }
      temporaries.blocks[block_of[id]].last_step = step;
    };
    for_each_buffer(draft.steps[step], touch);
    if (const auto* compute = std::get_if<draft::Compute>(&draft.steps[step].action))
      keep_apart(*compute, block_of, temporaries);
    if (draft.steps[step].code.valid()) touch(draft.steps[step].code, false);
    if (is_looped(draft.steps[step].section)) loop = {std::min<int64_t>(loop.low, step), step};
  }
  keep_through_loops(draft, temporaries);
  for (size_t k = 0; k < temporaries.ids.size(); ++k) {
    const Buffer& buffer = draft.buffers[temporaries.ids[k]];
    if (!buffer.standing && buffer.depth == 1) continue;
    const Interval life = buffer.standing ? Interval{0, std::ssize(draft.steps) - 1} : loop;
    Block& block = temporaries.blocks[k];
    block.first_step = static_cast<int32_t>(life.low);
    block.last_step = std::max(block.last_step, static_cast<int32_t>(life.high));
  }
  return temporaries;
}

}  // namespace quiltsim
