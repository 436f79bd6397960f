#include "compiler/lower/load_parts.h"

#include <algorithm>
#include <utility>

namespace quiltsim {
namespace {

/// The part of `tensor` that the first slab of an op reads, if each slab reads one of its own.
std::optional<LayoutPart> first_part(const Schedule& schedule, size_t position, TensorId tensor) {
  const Plan* plan = schedule.steps[position].plan;
  const std::vector<TensorId>& inputs = schedule.graph.ops[position].inputs;
  if (!plan || plan->weighing.slab.axis < 0 || std::ranges::count(inputs, tensor) != 1) return {};
  const Access& read =
      plan->problem->compute.reads[std::ranges::find(inputs, tensor) - inputs.begin()];
  const Layout& layout = schedule.placements[tensor]->layout;
  const auto [axis, begin, size] = plan->weighing.slab;
  const auto found = std::ranges::find(read.dims, Index::of(axis));
  if (found == read.dims.end()) return {};
  const auto dim = static_cast<int>(found - read.dims.begin());
  const int64_t grain = dim == layout.lane ? layout.group : 1;
  const int64_t chunk = plan->grid().chunks[axis];
  if (size % grain != 0 || layout.shape[dim] != plan->grid().extents[axis] ||
      (chunk % grain != 0 && chunk < layout.shape[dim]))
    return {};
  return LayoutPart{dim, ceil_div(chunk, grain), 0, size / grain};
}

class Sinker {
 public:
  Sinker(Draft& draft, const Schedule& schedule) : draft_(draft), schedule_(schedule) {}

  void run() {
    for (draft::Step& step : std::exchange(draft_.steps, {})) {
      const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
      const auto stores = [](const draft::Copy& copy) { return copy.remote_write().valid(); };
      if (!waiting_.empty()) {
        const draft::Step& load = waiting_.begin()->second;
        if (load.section != step.section || load.loop != step.loop ||
            (off_chip && std::ranges::any_of(off_chip->copies, stores)))
          flush();
      }
      if (off_chip && can_queue(step)) {
        for (const draft::Copy& copy : off_chip->copies) add_copy(step, copy);
      } else {
        add(std::move(step));
      }
    }
    flush();
  }

 private:
  void flush() {
    while (!waiting_.empty()) release(waiting_.begin()->first);
  }

  /// Adds what is left of a load, up to the part for `slab` if it comes in parts.
  void release(BufferId buffer, std::optional<int64_t> slab = {}) {
    const auto found = waiting_.find(buffer);
    if (found == waiting_.end()) return;
    draft::Copy& load = std::get<draft::OffChip>(found->second.action).copies[0];
    std::optional<LayoutPart>& part = load.part;
    while (part && part->begin + part->size < part->period) {
      if (slab && load.reader.number > *slab) return;
      draft_.steps.push_back(found->second);
      part->begin += part->size;
      ++load.reader.number;
    }
    if (slab && load.reader.number > *slab) return;
    if (part) part->size = part->period - part->begin;
    draft_.steps.push_back(std::move(found->second));
    waiting_.erase(found);
  }

  void add_copy(draft::Step step, const draft::Copy& copy) {
    step.action = draft::OffChip{{copy}};
    if (copy.direction == Direction::Store) return add(std::move(step));
    release(copy.buffer);
    waiting_.emplace(copy.buffer, std::move(step));
  }

  void add(draft::Step step) {
    // An exchange may carry the moves of several ops, so each move names its own.
    for_each_use(step, [&](const draft::Use& use) {
      const auto found = waiting_.find(use.buffer);
      if (found == waiting_.end()) return;
      draft::Copy& load = std::get<draft::OffChip>(found->second.action).copies[0];
      if (!load.part && !load.op->as<op::Load>()->rows && use.slab.number == 0) {
        load.part = first_part(schedule_, use.slab.op, load.tensor());
        load.reader = use.slab;
      }
      const bool in_parts =
          load.part && use.slab.op == load.reader.op && use.slab.number >= 0 && !use.writes;
      release(use.buffer, in_parts ? std::optional(use.slab.number) : std::nullopt);
    });
    draft_.steps.push_back(std::move(step));
  }

  Draft& draft_;
  const Schedule& schedule_;
  std::map<BufferId, draft::Step> waiting_;
};

}  // namespace

bool can_queue(const draft::Step& step) {
  const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
  if (!off_chip) return std::holds_alternative<draft::Exchange>(step.action);
  return std::ranges::all_of(off_chip->copies, [](const draft::Copy& copy) {
    return copy.port() == Port::Remote && copy.buffer.valid() && copy.tensor().valid();
  });
}

void load_when_needed(Draft& draft, const Schedule& schedule) { Sinker(draft, schedule).run(); }

}  // namespace quiltsim
