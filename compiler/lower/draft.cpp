#include "compiler/lower/draft.h"

#include <algorithm>
#include <utility>

#include "compiler/alias/graph_aliases.h"

namespace quiltsim {
namespace {

constexpr Bytes kAlignment = 8;

/// For each dimension that matters, the axis that indexes it and the cell's extent along it.
/// Equal results mean that two operands put each point at the same offset.
std::optional<Shape> arrangement(const std::vector<Index>& dims, const Layout& layout) {
  Shape result = {bits_of(layout.type), layout.group};
  for (int dim = 0; dim < std::ssize(dims); ++dim) {
    const bool plain =
        dims[dim].terms.size() == 1 && dims[dim] == Index::of(dims[dim].terms[0].variable);
    if (!plain && dims[dim] != Index{}) return {};
    if (layout.chunks[dim] == 1 && dim != layout.lane) continue;
    result.insert(result.end(), {plain ? dims[dim].terms[0].variable : -1, layout.chunks[dim],
                                 dim == layout.lane});
  }
  return result;
}

/// The outermost join that a tensor lies inside, if any, and where in its cells.
struct Home {
  TensorId join;
  Bytes offset = 0;
};

class Drafter {
 public:
  Drafter(const Schedule& schedule, const Routines& routines, bool inplace)
      : schedule_(schedule),
        graph_(schedule.graph),
        routines_(routines),
        inplace_(inplace),
        aliases_(graph_),
        buffer_of_(graph_.tensors.size()),
        variable_of_(graph_.tensors.size()),
        last_read_(graph_.tensors.size()),
        homes_(graph_.tensors.size()) {
    for (size_t position = 0; position < graph_.ops.size(); ++position) {
      const Op& op = graph_.ops[position];
      if (op.as<op::Assign>()) variable_of_[op.inputs[1]] = op.inputs[0];
      for (const TensorId input : op.inputs) last_read_[input] = position;
    }
    keep_for_later_trips();
    draft.loops = graph_.loops;
    for (size_t position = graph_.ops.size(); position-- > 0;) find_homes(position);
  }

  void add(size_t position) {
    const Op& op = graph_.ops[position];
    if (!op.as<op::Stored>() && std::exchange(section_, op.site.section) != section_) code_ = {};
    if (op.as<op::Compute>()) {
      const Plan& plan = *schedule_.steps[position].plan;
      plan.form().joins ? add_join(position, plan) : add_compute(position, plan);
    } else if (op.as<op::Stored>()) {
      if (const BufferId buffer = hold(op.outputs[0]); buffer.valid())
        draft.buffers[buffer].stored = &op;
    } else if (op.as<op::Assign>()) {
      if (const BufferId buffer = buffer_of_[op.inputs[0]]; buffer.valid())
        draft.buffers[buffer].variable = true;
    } else if (op.as<op::TakeSlab>() || op.as<op::PutSlab>()) {
      add_slab_move(position);
    } else {
      draft.steps.push_back(
          {draft::OffChip{copies_of(position)}, position, section_, {}, op.site.loop});
    }
  }

  Draft draft;

 private:
  template <typename Action>
  void add_step(Action action, size_t position) {
    draft.steps.push_back(
        {std::move(action), position, section_, code_, graph_.ops[position].site.loop});
  }

  /// What a loop reads from outside, and what it carries, outlives its last reader in the list.
  void keep_for_later_trips() {
    if (graph_.loops.empty()) return;
    std::vector<LoopId> loops;
    // Constants that a loop's ops were folded to are listed apart from the loop.
    for (const Op& op : graph_.ops) loops.push_back(op.as<op::Stored>() ? LoopId() : op.site.loop);
    const Table<LoopId, Interval> spans = loop_spans(graph_.loops, loops);
    const Table<TensorId, int32_t> makers = producers(graph_);
    for (int64_t position = 0; position < std::ssize(graph_.ops); ++position) {
      const Op& op = graph_.ops[position];
      for (const TensorId input : op.inputs) {
        const int32_t first = makers[op.as<op::Assign>() ? op.inputs[0] : input];
        const Interval life = life_through_loops(graph_.loops, loops, spans, {first, position});
        // One more, since the loop's last op must not overwrite it either.
        if (op.site.loop.valid() && first < spans[op.site.loop].low)
          last_read_[input] = std::max<size_t>(last_read_[input], life.high + 1);
      }
    }
  }

  void add_slab_move(size_t position) {
    const Op& op = graph_.ops[position];
    const auto* put = op.as<op::PutSlab>();
    const Route& route = routines_.of_slab(schedule_, op);
    const MessageShape& shape = route.transfer.shapes[0];
    const Bytes stack = std::max(shape.loops[0].source_stride, shape.loops[0].destination_stride);
    const Rotation slot{put ? 1 : 0, shape.bytes, stack / shape.bytes,
                        put ? put->slot : op.as<op::TakeSlab>()->slot};
    add_step(draft::Exchange{{{&route, buffer_of_[op.inputs[0]], hold(op.outputs[0]),
                               homes_[op.inputs[0]].offset, 0, slot}}},
             position);
  }

  std::vector<draft::Copy> copies_of(size_t position) {
    const Op& op = graph_.ops[position];
    if (op.as<op::LoadCode>()) {
      code_ = draft.buffers.add({.owner = static_cast<int32_t>(position)});
      return {{&op, code_}};
    }
    if (op.inputs.empty() && op.outputs.empty())
      return {{&op, {}, op.as<op::Input>() ? Direction::Load : Direction::Store}};
    if (op.inputs.empty()) return {{&op, hold(op.outputs[0])}};
    std::vector<draft::Copy> copies = {{&op, buffer_of_[op.inputs[0]], Direction::Store}};
    if (op.as<op::RingRound>()) copies.push_back({&op, copies[0].buffer, Direction::Load});
    return copies;
  }

  void find_homes(size_t position) {
    const Plan* plan = schedule_.steps[position].plan;
    if (!plan || !plan->form().joins) return;
    const Op& op = graph_.ops[position];
    const Home outer = homes_[op.outputs[0]];
    const Layout& layout = plan->writes[0]->layout;
    for (int k = 0; k < std::ssize(op.inputs); ++k) {
      if (!plan->weighing.in_place.has(k)) continue;
      const int64_t groups =
          -plan->problem->compute.reads[k].dims[layout.lane].offset / layout.group;
      homes_[op.inputs[k]] = {
          outer.join.valid() ? outer.join : op.outputs[0],
          outer.offset + groups * bytes_of(layout.type, layout.local_strides()[layout.lane])};
    }
  }

  /// The buffer of a tensor, or of the join that it lies in. Makes it if need be.
  BufferId hold(TensorId tensor) {
    if (!schedule_.placements[tensor] || buffer_of_[tensor].valid()) return buffer_of_[tensor];
    if (const TensorId join = homes_[tensor].join; join.valid())
      return buffer_of_[tensor] = hold(join);
    const Layout& layout = schedule_.placements[tensor]->layout;
    return buffer_of_[tensor] = draft.buffers.add(
               {round_up(layout.cell_bytes(), kAlignment), layout.end_tile(), tensor});
  }

  void add_join(size_t position, const Plan& plan) {
    const Op& op = graph_.ops[position];
    const TensorId result = op.outputs[0];
    draft::Exchange exchange;
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      if (const Route* route = routines_.of(plan)[0].routes[k]) {
        exchange.moves.push_back({route, buffer_of_[op.inputs[k]], hold(result),
                                  homes_[op.inputs[k]].offset, homes_[result].offset});
      } else {
        aliases_.link_part(op, k);
        hold(result);
      }
    }
    if (!exchange.moves.empty()) add_step(std::move(exchange), position);
  }

  BufferId temporary(Bytes bytes, size_t position) {
    const Grid& grid = schedule_.steps[position].plan->grid();
    return draft.buffers.add({.bytes = round_up(bytes, kAlignment),
                              .width = grid.cell_count(grid.all()),
                              .owner = static_cast<int32_t>(position)});
  }

  /// Whether no later op reads any tensor that shares storage with this one.
  bool dies_at(TensorId tensor, size_t position) const {
    return !draft.buffers[buffer_of_[tensor]].stored &&
           std::ranges::all_of(aliases_.aliases(tensor),
                               [&](TensorId alias) { return last_read_[alias] <= position; });
  }

  /// An operand that output `result` can overwrite point by point.
  BufferId overwritable(size_t position, const Plan& plan, const draft::Compute& step,
                        size_t result) const {
    const Op& op = graph_.ops[position];
    const Problem& problem = *plan.problem;
    if (!inplace_ || !problem.expr() || homes_[op.outputs[result]].join.valid() ||
        (problem.per_row(result) && !problem.compute.reduced.empty()))
      return {};
    const std::vector<int> depths = sweep_depths(*problem.expr());
    if (depths[problem.expr()->results[result].node] < std::ranges::max(depths)) return {};
    std::vector<Index> own = Access::identity(problem.rank).dims;
    for (int axis = 0; axis < problem.rank; ++axis) {
      if (problem.compute.extents[axis] == 1) own[axis] = {};
    }
    const auto wanted = arrangement(own, plan.writes[result]->layout);
    for (size_t k = 0; k < op.inputs.size(); ++k) {
      const BufferId buffer = step.operands[k];
      const Route* route = step.routine->routes[k];
      const Access& read = problem.compute.reads[k];
      if (read.guards.empty() && read.digits.empty() &&
          std::ranges::count(step.operands, buffer) == 1 &&
          arrangement(read.dims, route ? route->buffer : plan.reads[k]->layout) == wanted &&
          (route || (!homes_[op.inputs[k]].join.valid() && dies_at(op.inputs[k], position)))) {
        return buffer;
      }
    }
    return {};
  }

  void add_compute(size_t position, const Plan& plan) {
    const Op& op = graph_.ops[position];
    draft::Compute last;
    for (const Routine& routine : routines_.of(plan)) {
      const bool shares_buffers = routine.repeats && !plan.weighing.double_buffered;
      draft::Exchange exchange;
      draft::Compute step{
          .routine = &routine, .reads = op.inputs.size(), .slab = {position, last.slab.number + 1}};
      for (size_t k = 0; k < op.inputs.size(); ++k) {
        BufferId buffer = buffer_of_[op.inputs[k]];
        Bytes offset = homes_[op.inputs[k]].offset;
        if (const Route* route = routine.routes[k]) {
          exchange.moves.push_back(
              {route,
               buffer,
               shares_buffers ? last.operands[k] : temporary(route->buffer.cell_bytes(), position),
               std::exchange(offset, 0) + routine.source_offsets[k],
               0,
               {},
               step.slab});
          buffer = exchange.moves.back().destination;
        }
        step.operands.push_back(buffer);
        step.offsets.push_back(offset);
      }
      for (size_t k = 0; k < op.outputs.size(); ++k) {
        const TensorId output = op.outputs[k];
        BufferId& buffer = buffer_of_[output];
        if (variable_of_[output].valid()) buffer = buffer_of_[variable_of_[output]];
        if (!buffer.valid()) buffer = overwritable(position, plan, step, k);
        if (!buffer.valid()) hold(output);
        if (Buffer& taken = draft.buffers[buffer]; !taken.tensor.valid()) {
          taken.tensor = output;
          taken.owner = -1;
        }
        step.operands.push_back(buffer);
        step.offsets.push_back(homes_[output].offset);
      }
      if (const Bytes bytes = routine.pattern.scratch_bytes)
        step.scratch = routine.repeats ? last.scratch : temporary(bytes, position);
      if (!exchange.moves.empty()) add_step(std::move(exchange), position);
      add_step(last = std::move(step), position);
    }
  }

  const Schedule& schedule_;
  const Graph& graph_;
  const Routines& routines_;
  bool inplace_;
  GraphAliases aliases_;  ///< The parts that lie inside joins so far.
  Table<TensorId, BufferId> buffer_of_;
  Table<TensorId, TensorId> variable_of_;
  Table<TensorId, size_t> last_read_;
  Table<TensorId, Home> homes_;
  Section section_ = Section::Start;
  BufferId code_;
};

/// What a stage's forward sections leave for its backward ones must outlast the next micro-batches.
void deepen_stashes(Draft& draft, const Execution& execution) {
  Table<BufferId, bool> forward(draft.buffers.size());
  for (const draft::Step& step : draft.steps) {
    for_each_buffer(step, [&](BufferId id, bool) {
      if (is_forward(step.section)) {
        forward[id] = true;
      } else if (is_looped(step.section) && forward[id] && !draft.buffers[id].stored) {
        draft.buffers[id].depth = std::min(execution.lead + 1, execution.micro_batches);
      }
    });
  }
}

}  // namespace

Port draft::Copy::port() const {
  if (const auto* load = op->as<op::Load>()) return port_of(load->from);
  if (const auto* store = op->as<op::Store>()) return port_of(store->to);
  return op->as<op::LoadCode>() ? Port::Remote : op->as<op::RingRound>() ? Port::Link : Port::Host;
}

bool draft::Copy::takes_time() const {
  if (const auto* input = op->as<op::Input>()) return input->place == Place::Host;
  return !op->as<op::Output>() || op->as<op::Output>()->place == Place::Host;
}

std::vector<RemoteId> draft::Copy::remote_reads() const {
  if (const auto* output = op->as<op::Output>(); output && output->remote.valid())
    return {output->remote};
  if (const auto* store = op->as<op::Store>(); store && store->rows) return {*store->rows};
  const auto* load = op->as<op::Load>();
  if (!load || port() != Port::Remote) return {};
  if (load->rows) return {std::get<RemoteId>(load->from), *load->rows};
  return {std::get<RemoteId>(load->from)};
}

RemoteId draft::Copy::remote_write() const {
  if (const auto* input = op->as<op::Input>()) return input->remote;
  const auto* store = op->as<op::Store>();
  return store && port() == Port::Remote ? std::get<RemoteId>(store->to) : RemoteId();
}

std::vector<LoopId> Draft::step_loops() const {
  std::vector<LoopId> found;
  for (const draft::Step& step : steps) found.push_back(step.loop);
  return found;
}

TensorId draft::Copy::tensor() const {
  return !op->outputs.empty() ? op->outputs[0] : op->inputs.empty() ? TensorId() : op->inputs[0];
}

OffChipCopy placed_copy(const draft::Copy& copy, const Draft& draft, const Schedule& schedule) {
  const Buffer& buffer = draft.buffers[copy.buffer];
  OffChipCopy placed{.direction = copy.direction, .background = copy.background, .part = copy.part};
  if (!copy.tensor().valid()) {
    placed.endpoint = RemoteId();
    placed.layout = {DType::U8,   {buffer.width, buffer.bytes}, {1, buffer.bytes}, {1, 0}, 0, 1,
                     buffer.bytes};
    return placed;
  }
  placed.layout = schedule.placements[copy.tensor()]->layout;
  placed.layout.first_tile = buffer.first_tile;
  if (const auto* load = copy.op->as<op::Load>()) {
    std::tie(placed.endpoint, placed.window, placed.rows) =
        std::tie(load->from, load->window, load->rows);
  } else if (const auto* store = copy.op->as<op::Store>()) {
    std::tie(placed.endpoint, placed.window, placed.rows) =
        std::tie(store->to, store->window, store->rows);
  } else if (const auto* ring = copy.op->as<op::RingRound>()) {
    placed.endpoint = ring->link;
    // What the previous replica sends has a number that is one lower.
    placed.round = ring->round + (copy.direction == Direction::Load ? 1 : 0);
  }
  return placed;
}

Features rough_features(const draft::Exchange& exchange, const Machine& machine) {
  Features features;
  if (!exchange.moves.empty())
    features[Feature::Latency] = static_cast<double>(machine.exchange.max_latency_cycles);
  for (const draft::Move& move : exchange.moves) features.add(move.route->features);
  return features;
}

void for_each_use(const draft::Step& step, const std::function<void(const draft::Use&)>& visit) {
  const auto visit_copies = [&](const std::vector<draft::Copy>& copies) {
    for (const draft::Copy& copy : copies) {
      if (copy.buffer.valid())
        visit({copy.buffer, copy.direction == Direction::Load, copy.reader, copy.part.has_value()});
    }
  };
  std::visit(Overloaded{
                 [&](const draft::Compute& compute) {
                   for (size_t k = 0; k < compute.operands.size(); ++k)
                     visit({compute.operands[k], k >= compute.reads, compute.slab});
                   if (compute.scratch.valid()) visit({compute.scratch, true, compute.slab});
                 },
                 [&](const draft::Exchange& exchange) {
                   for (const draft::Move& move : exchange.moves) {
                     visit({move.source, false, move.slab});
                     visit({move.destination, true, move.slab});
                   }
                 },
                 [&](const draft::OffChip& off_chip) { visit_copies(off_chip.copies); },
                 [&](const draft::Await& await) {
                   visit_copies(await.copies);
                   std::ranges::for_each(await.uses, visit);
                 },
             },
             step.action);
}

void for_each_buffer(const draft::Step& step, const std::function<void(BufferId, bool)>& visit) {
  for_each_use(step, [&](const draft::Use& use) { visit(use.buffer, use.writes); });
}

Draft draft_steps(const Schedule& schedule, const Routines& routines, bool inplace) {
  Drafter drafter(schedule, routines, inplace);
  for (size_t position = 0; position < schedule.graph.ops.size(); ++position) drafter.add(position);
  deepen_stashes(drafter.draft, schedule.graph.execution);
  return std::move(drafter.draft);
}

}  // namespace quiltsim
