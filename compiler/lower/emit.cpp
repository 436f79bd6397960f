#include "compiler/lower/emit.h"

#include <cmath>
#include <set>

#include "compiler/lower/useful_work.h"
#include "compiler/passes/editing.h"
#include "compiler/plan/exchange_cost.h"

namespace quiltsim {
namespace {

TensorId tensor_of(const Op& copy) {
  return copy.outputs.empty() ? copy.inputs[0] : copy.outputs[0];
}

class Emitter {
 public:
  Emitter(const Draft& draft, const Schedule& schedule, const Machine& machine)
      : draft_(draft), schedule_(schedule), graph_(schedule.graph) {
    program.machine = machine;
  }

  /// A step that would only carry empty tensors is left out.
  void add(const draft::Step& step, const std::vector<BufferId>& fresh, Function& into) {
    Step result =
        std::visit([&](const auto& action) { return Step{convert(action)}; }, step.action);
    if (const auto* off_chip = std::get_if<OffChipStep>(&result.action);
        off_chip && off_chip->copies.empty())
      return;
    result.row = row_of(step);
    for (const BufferId id : fresh) {
      const Buffer& buffer = draft_.buffers[id];
      result.fresh.push_back(
          {buffer.first_tile, buffer.first_tile + buffer.width, buffer.address, buffer.bytes});
    }
    features_[result.row].add(step_features(step, schedule_, program.machine),
                              static_cast<double>(graph_.steps));
    into.push_back(std::move(result));
  }

  RowId row_of(const draft::Step& step) {
    Origin origin = graph_.ops[step.op].origin;
    if (const auto* off_chip = std::get_if<draft::OffChip>(&step.action)) {
      origin = {off_chip->copies[0].op->as<op::Input>() ? "from host" : "to host", "transfer"};
    }
    RowId& id = rows_[{origin.name, origin.pass, origin.segment, origin.kind == "transfer"}];
    if (!id.valid()) {
      id = program.rows.add({.name = origin.name,
                             .kind = origin.kind,
                             .pass = origin.pass,
                             .segment = origin.segment});
      features_.emplace_back();
    }
    if (schedule_.plans[step.op] && described_.emplace(step.op).second)
      describe(program.rows[id], step.op);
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

  void estimate(const CostModel& model) {
    for (RowId id(0); program.rows.contains(id); ++id.value) {
      Row& row = program.rows[id];
      row.estimated_cycles = std::llround(model.cycles(features_[id]));
      row.terms = model.terms(features_[id]);
      program.estimated_cycles += row.estimated_cycles;
    }
  }

  Program program;

 private:
  Layout layout_of(TensorId tensor, const Buffer& buffer) const {
    Layout layout = schedule_.placements[tensor]->layout;
    layout.first_tile = buffer.first_tile;
    return layout;
  }

  void describe(Row& row, size_t position) const {
    const Op& op = graph_.ops[position];
    const Plan& plan = *schedule_.plans[position];
    Origin merged{.name = row.name, .fused = std::move(row.fused)};
    note_fusion(merged, op.origin);
    row.fused = std::move(merged.fused);
    row.plan += (row.plan.empty() ? "" : " | ") + to_string(plan.candidate, plan.weighing.turn);
    if (!is_optional(schedule_.roles[position])) row.plans.push_back(record_of(plan));
    const double flops = useful_flops(*plan.problem) * static_cast<double>(graph_.steps);
    row.flops += flops;
    if (flops > 0) row.ideal_cycles += flops / peak_flops_per_cycle(*plan.problem, program.machine);
  }

  ComputeStep convert(const draft::Compute& compute) {
    const int64_t shift = draft_.buffers[compute.operands.back()].first_tile;
    ComputePatternId& id = patterns_[{compute.routine, shift}];
    if (!id.valid()) {
      id = program.compute_patterns.add(compute.routine->pattern);
      std::vector<int32_t>& tiles = program.compute_patterns[id].vertex_of_tile;
      tiles.insert(tiles.begin(), shift, -1);
    }
    ComputeStep step{id};
    for (const BufferId operand : compute.operands)
      step.operands.push_back(draft_.buffers[operand].address);
    return step;
  }

  ExchangeStep convert(const draft::Exchange& exchange) {
    ExchangeStep step;
    for (const auto& [route, from, to] : exchange.moves) {
      const Buffer& source = draft_.buffers[from];
      const Buffer& destination = draft_.buffers[to];
      TransferId& id = transfers_[{route, destination.first_tile}];
      if (!id.valid()) {
        id = program.transfers.add(route->transfer);
        for (Message& message : program.transfers[id].messages)
          message.receiver += static_cast<int32_t>(destination.first_tile);
      }
      step.moves.push_back(
          {id, static_cast<int32_t>(source.first_tile), source.address, destination.address});
    }
    return step;
  }

  OffChipStep convert(const draft::OffChip& off_chip) {
    OffChipStep step;
    for (const auto& [op, id] : off_chip.copies) {
      const auto* input = op->as<op::Input>();
      const auto* output = op->as<op::Output>();
      const StreamId stream = program.streams.add(
          input ? Stream{input->name, Direction::Load, input->host_type, *input->shape}
                : Stream{output->name, Direction::Store, output->host_type, *output->shape});
      if (!id.valid()) continue;
      const Buffer& buffer = draft_.buffers[id];
      step.copies.push_back({stream, program.streams[stream].direction,
                             layout_of(tensor_of(*op), buffer), buffer.address});
    }
    return step;
  }

  const Draft& draft_;
  const Schedule& schedule_;
  const Graph& graph_;
  std::map<std::pair<const Routine*, int64_t>, ComputePatternId> patterns_;
  std::map<std::pair<const Route*, int64_t>, TransferId> transfers_;
  std::map<std::tuple<std::string, Pass, int32_t, bool>, RowId> rows_;
  std::set<size_t> described_;
  Table<RowId, Features> features_;
};

}  // namespace

Features step_features(const draft::Step& step, const Schedule& schedule, const Machine& machine) {
  return std::visit(
      Overloaded{
          [](const draft::Compute& compute) { return compute.routine->features; },
          [&](const draft::Exchange& exchange) {
            Features features = exchange_step_features(machine);
            for (const draft::Move& move : exchange.moves) features.add(move.route->features);
            return features;
          },
          [&](const draft::OffChip& off_chip) {
            Features features;
            features[Feature::Sync] = static_cast<double>(machine.sync.cycles);
            features[Feature::OffChipLatency] = machine.host.latency_seconds * machine.clock_hz;
            for (const auto& [op, buffer] : off_chip.copies) {
              if (!buffer.valid()) continue;
              const auto bytes =
                  static_cast<double>(schedule.placements[tensor_of(*op)]->layout.padded_bytes());
              features[Feature::OffChipBytes] +=
                  bytes / machine.host.bytes_per_second * machine.clock_hz;
            }
            return features;
          },
      },
      step.action);
}

Program emit(const Draft& draft, AddressMap map, const Schedule& schedule, const Machine& machine,
             const CostModel& model) {
  Emitter emitter(draft, schedule, machine);
  Function body;
  for (size_t k = 0; k < draft.steps.size(); ++k) {
    emitter.add(draft.steps[k], map.fresh[k], body);
    map.use.timeline[k].row = emitter.row_of(draft.steps[k]);
  }
  emitter.estimate(model);
  Program& program = emitter.program;
  FunctionId main = program.functions.add(std::move(body));
  if (schedule.graph.steps != 1)
    main = program.functions.add({Step{CallStep{main, schedule.graph.steps}}});
  program.chips.push_back({main, emitter.residents(), std::move(map.use)});
  for (const Stream& stream : program.streams) {
    if (stream.direction != Direction::Load || stream.shape.empty()) continue;
    program.samples = std::max<int64_t>(1, stream.shape[0]);
    break;
  }
  program.samples *= schedule.graph.steps;
  return std::move(program);
}

}  // namespace quiltsim
