#include "compiler/lower/emit.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/lower/calls.h"
#include "compiler/lower/estimate.h"
#include "compiler/lower/split.h"
#include "compiler/lower/useful_work.h"
#include "target/checked.h"

namespace quiltsim {
namespace {

std::string traffic_name(const Op& op) {
  if (op.origin.kind == "transfer") return op.origin.name;
  if (op.as<op::LoadCode>()) return "code from remote memory";
  if (op.as<op::RingRound>()) return "all-reduce";
  const draft::Copy copy{&op};
  if (!copy.takes_time()) return op.as<op::Input>() ? "inputs in place" : "outputs in place";
  constexpr std::string_view kPlaces[] = {"host", "remote memory", "another stage"};
  return fmt::format("{} {}", op.inputs.empty() ? "from" : "to",
                     kPlaces[static_cast<int>(copy.port())]);
}

double launch_cycles(const Machine& machine) {
  return machine.host.launch_seconds * machine.clock_hz;
}

/// What the stages of one program share.
struct Shared {
  Program program;
  std::map<std::pair<const Routine*, int64_t>, ComputePatternId> patterns;
  std::map<std::pair<const Route*, int64_t>, TransferId> transfers;
  std::map<std::tuple<std::string, Pass, int32_t, bool>, RowId> rows;
  Table<RowId, Features> features;
};

class Emitter {
 public:
  Emitter(Shared& shared, const LoweredChip& attempt)
      : shared_(shared),
        program_(shared.program),
        draft_(attempt.draft),
        schedule_(attempt.schedule),
        graph_(schedule_.graph),
        first_remote_(std::ssize(program_.remotes)) {}

  void add_chip(const AddressMap& map, const std::vector<StepEstimate>& estimates) {
    for (const RemoteTensor& remote : graph_.execution.remotes) add_remote(remote);
    MemoryUse use = map.use;
    use.bank_padding_bytes = bank_padding_bytes(draft_, use);
    Calls calls(program_, graph_, [&](LoopId loop, const CallStep& call) {
      addressed_.clear();
      return with_buffers({call}, map.fresh_in_loop[loop], graph_.loops[loop].outer);
    });
    bool launches = true;
    for (size_t k = 0; k < draft_.steps.size(); ++k) {
      const draft::Step& step = draft_.steps[k];
      Step result = convert(step, map.fresh[k], estimates[k].last);
      use.timeline[k].row = result.row;
      // A step that would only carry empty tensors is left out.
      const auto* off_chip = std::get_if<OffChipStep>(&result.action);
      if (off_chip && off_chip->copies.empty() && off_chip->hand_overs.empty()) continue;
      if (std::exchange(launches, false)) {
        shared_.features[result.row][Feature::OffChipLatency] +=
            launch_cycles(program_.machine) * static_cast<double>(graph_.execution.replicas);
      }
      shared_.features[result.row].add(estimates[k].features, executions(step.section));
      if (off_chip && std::get<draft::OffChip>(step.action).trip == draft::Trip::Next) {
        calls.add_unless_last(std::move(result), step.section, step.loop);
      } else {
        calls.add(std::move(result), step.section, step.loop);
      }
    }
    // A join whose parts all lie in place has no step, but still has a plan.
    for (size_t position = 0; position < graph_.ops.size(); ++position) {
      if (schedule_.steps[position].plan) row_of(draft::Step{.op = position});
    }
    program_.chips.push_back({std::move(calls).finish(), residents(), std::move(use),
                              graph_.execution.phases, graph_.execution.io_tiles});
  }

 private:
  double executions(Section section) const {
    return static_cast<double>(graph_.runs(section)) *
           static_cast<double>(graph_.execution.replicas);
  }

  RemoteId add_remote(RemoteTensor remote) {
    remote.stage = std::ssize(program_.chips);
    return program_.remotes.add(std::move(remote));
  }

  Step convert(const draft::Step& step, const std::vector<BufferId>& fresh,
               const draft::Copy* last) {
    addressed_.clear();
    Step result =
        std::visit([&](const auto& action) { return Step{convert(action)}; }, step.action);
    result.queued = step.queued;
    result.row = last ? row_of(*last->op) : row_of(step);
    if (const auto* exchange = std::get_if<draft::Exchange>(&step.action)) {
      for (int32_t k = 0; k < std::ssize(exchange->moves); ++k) {
        if (const auto& slot = exchange->moves[k].slot)
          result.rotations.emplace_back(*slot).address += 2 * k;
      }
    }
    return with_buffers(std::move(result), fresh, step.loop);
  }

  /// Adds the buffers that begin their life in a step, and the rotations of its stashes.
  Step with_buffers(Step result, const std::vector<BufferId>& fresh, LoopId loop) {
    for (const BufferId id : fresh) {
      const Buffer& buffer = draft_.buffers[id];
      result.fresh.push_back(
          {buffer.first_tile, buffer.first_tile + buffer.width, address_of(id), buffer.bytes});
    }
    for (int32_t k = 0; k < std::ssize(addressed_); ++k) {
      const Buffer& buffer = draft_.buffers[addressed_[k]];
      if (buffer.depth == 1) continue;
      result.rotations.push_back({k, buffer.bytes, buffer.depth});
      if (loop.valid()) result.rotations.back().period = total_trips(graph_.loops, loop);
    }
    std::ranges::stable_sort(result.rotations, {}, &Rotation::address);
    return result;
  }

  /// Call it in the order in which Rotation numbers a step's addresses.
  Address address_of(BufferId buffer) {
    addressed_.push_back(buffer);
    return draft_.buffers[buffer].address;
  }

  RowId row_of(const Op& op) {
    const bool computes = op.as<op::Compute>() || op.as<op::TakeSlab>() || op.as<op::PutSlab>();
    const auto [origin, site] = computes ? op.stamp() : Stamp{{traffic_name(op), "transfer"}};
    RowId& id = shared_.rows[{origin.name, site.pass, site.segment, !computes}];
    if (!id.valid()) {
      id = program_.rows.add(
          {.name = origin.name, .kind = origin.kind, .pass = site.pass, .segment = site.segment});
      shared_.features.emplace_back();
    }
    return id;
  }

  RowId row_of(const draft::Step& step) {
    const RowId id = row_of(graph_.ops[step.op]);
    if (schedule_.steps[step.op].plan && described_.emplace(step.op).second)
      describe(program_.rows[id], step.op);
    return id;
  }

  std::vector<Resident> residents() const {
    std::vector<Resident> residents;
    for (const Buffer& buffer : draft_.buffers) {
      if (!buffer.stored) continue;
      const auto& stored = *buffer.stored->as<op::Stored>();
      residents.push_back({stored.name, layout_of(buffer.tensor, buffer), buffer.address,
                           stored.source, buffer.variable});
    }
    return residents;
  }

  Layout layout_of(TensorId tensor, const Buffer& buffer) const {
    Layout layout = schedule_.placements[tensor]->layout;
    layout.first_tile = buffer.first_tile;
    return layout;
  }

  void describe(Row& row, size_t position) const {
    const Op& op = graph_.ops[position];
    const auto& [chosen, on_edge, folding, layer] = schedule_.steps[position];
    const Plan& plan = *chosen;
    Origin merged{.name = row.name, .fused = std::move(row.fused)};
    note_fusion(merged, op.origin);
    row.fused = std::move(merged.fused);
    row.plan += (row.plan.empty() ? "" : " | ") + to_string(plan.candidate, plan.weighing.slab) +
                to_string(folding);
    row.splits.push_back(split_of(plan, row));
    if (!on_edge) {
      PlanRecord& record = row.plans.emplace_back(record_of(plan));
      record.chosen.form += to_string(folding);
      for (PlanChoice& other : record.runners_up) other.form += to_string(folding);
    }
    if (op.site.pass == Pass::Recompute) return;
    const double flops = useful_flops(*plan.problem) * op.origin.useful_share *
                         executions(op.site.section) *
                         static_cast<double>(total_trips(graph_.loops, op.site.loop));
    row.flops += flops;
    if (flops == 0) return;
    row.ideal_cycles += flops / peak_flops_per_cycle(*plan.problem, program_.machine);
    row.unit = unit_of(*plan.problem, plan.form().kernel, program_.machine);
  }

  ComputeStep convert(const draft::Compute& compute) {
    const int64_t shift = draft_.buffers[compute.operands.back()].first_tile;
    ComputePatternId& id = shared_.patterns[{compute.routine, shift}];
    if (!id.valid()) {
      id = program_.compute_patterns.add(compute.routine->pattern);
      std::vector<int32_t>& tiles = program_.compute_patterns[id].vertex_of_tile;
      tiles.insert(tiles.begin(), shift, -1);
    }
    ComputeStep step{id};
    for (size_t k = 0; k < compute.operands.size(); ++k) {
      step.operands.push_back(address_of(compute.operands[k]) + compute.offsets[k]);
    }
    if (compute.scratch.valid()) step.scratch = address_of(compute.scratch);
    return step;
  }

  ExchangeStep convert(const draft::Exchange& exchange) {
    ExchangeStep step;
    for (const auto& [route, from, to, from_offset, to_offset, slot, slab] : exchange.moves) {
      const Buffer& source = draft_.buffers[from];
      const Buffer& destination = draft_.buffers[to];
      TransferId& id = shared_.transfers[{route, destination.first_tile}];
      if (!id.valid()) {
        id = program_.transfers.add(route->transfer);
        for (Message& message : program_.transfers[id].messages)
          message.receiver += static_cast<int32_t>(destination.first_tile);
      }
      step.moves.push_back({id, static_cast<int32_t>(source.first_tile),
                            address_of(from) + from_offset, address_of(to) + to_offset});
    }
    return step;
  }

  RemoteId in_program(RemoteId remote) const { return RemoteId(first_remote_ + remote.value); }

  Endpoint endpoint_of(const Op& op) {
    if (const auto* ring = op.as<op::RingRound>()) return ring->link;
    if (op.as<op::Load>() || op.as<op::Store>()) {
      Endpoint endpoint = op.as<op::Load>() ? op.as<op::Load>()->from : op.as<op::Store>()->to;
      if (auto* remote = std::get_if<RemoteId>(&endpoint)) *remote = in_program(*remote);
      return endpoint;
    }
    StreamId& id = streams_[&op];
    if (id.valid()) return id;
    const auto* input = op.as<op::Input>();
    const auto* output = op.as<op::Output>();
    return id = program_.streams.add(
               input ? Stream{input->name, Direction::Load, input->host_type, *input->shape, true,
                              input->batch_axis, input->supply, input->place, input->encoding,
                              input->quantised}
                     : Stream{output->name, Direction::Store, output->host_type, *output->shape,
                              is_looped(op.site.section), output->batch_axis, Supply::User,
                              output->place});
  }

  /// Moves a window to the trip that a load is for.
  static void shift_window(const Op& op, draft::Trip trip, OffChipCopy& copy) {
    if (!copy.window || trip == draft::Trip::Current) return;
    const int32_t counter = op.site.loop.value;
    for (Index& start : copy.window->starts) {
      const int64_t stride = start.coefficient(counter);
      start = trip == draft::Trip::Next ? start + stride : start + Index::of(counter) * -stride;
    }
  }

  OffChipStep convert(const draft::OffChip& off_chip) {
    OffChipStep step;
    for (const draft::Copy& copy : off_chip.copies) {
      const bool is_code = copy.op->as<op::LoadCode>();
      const Endpoint endpoint =
          is_code
              ? add_remote({"code", DType::U8, placed_copy(copy, draft_, schedule_).layout.shape})
              : endpoint_of(*copy.op);
      if (!copy.takes_time()) {
        for (const RemoteId remote : copy.remote_reads())
          step.hand_overs.push_back({std::get<StreamId>(endpoint), in_program(remote)});
        if (copy.remote_write().valid())
          step.hand_overs.push_back(
              {std::get<StreamId>(endpoint), in_program(copy.remote_write())});
      }
      if (!copy.buffer.valid()) continue;
      OffChipCopy& placed = step.copies.emplace_back(placed_copy(copy, draft_, schedule_));
      placed.endpoint = endpoint;
      placed.address = address_of(copy.buffer);
      placed.row = row_of(*copy.op);
      if (placed.rows) placed.rows = in_program(*placed.rows);
      shift_window(*copy.op, off_chip.trip, placed);
    }
    return step;
  }

  static AwaitStep convert(const draft::Await& await) {
    AwaitStep step;
    if (await.queued.valid()) step.tickets.push_back(await.queued);
    for (const draft::Copy& copy : await.copies) step.tickets.push_back(copy.background->ticket);
    return step;
  }

  Shared& shared_;
  Program& program_;
  const Draft& draft_;
  const Schedule& schedule_;
  const Graph& graph_;
  const int64_t first_remote_;
  std::set<size_t> described_;
  std::map<const Op*, StreamId> streams_;
  std::vector<BufferId> addressed_;
};

}  // namespace

Program emit(std::span<const std::unique_ptr<LoweredChip>> stages, Table<LinkId, Link> links,
             const Machine& machine, const CostModel& model) {
  const Graph& graph = stages[0]->schedule.graph;
  Shared shared{{.machine = machine,
                 .replicas = graph.execution.replicas,
                 .micro_batches = graph.execution.micro_batches,
                 .links = std::move(links)}};
  std::vector<StageEstimate> estimates;
  for (const auto& stage : stages) {
    estimates.push_back(estimate_stage(stage->draft, stage->schedule, machine, model));
    Emitter(shared, *stage).add_chip(stage->map, estimates.back().steps);
  }
  Program& program = shared.program;
  for (RowId id(0); program.rows.contains(id); ++id.value) {
    Row& row = program.rows[id];
    row.estimated_cycles = std::llround(model.cycles(shared.features[id]));
    row.terms = model.terms(shared.features[id]);
    program.estimated_cycles += row.estimated_cycles;
  }
  if (program.chip_count() > 1 || graph.execution.io_tiles > 0)
    program.estimated_cycles =
        std::llround(estimate_run(estimates, graph) + launch_cycles(machine));
  program.samples =
      checked_product(program.batch_rows(), graph.runs(Section::Forward) * program.replicas);
  return std::move(program);
}

}  // namespace quiltsim
