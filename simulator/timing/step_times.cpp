#include "simulator/timing/step_times.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>

#include "simulator/step_walk.h"
#include "simulator/timing/stepped_banks.h"
#include "target/fabric.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

constexpr Cycles kMaxStepCycles = Cycles{1} << 44;
constexpr int64_t kMaxSteppedEvents = int64_t{1} << 34;

void require_steppable(const Activity& activity) {
  for (const auto count : {&Activity::control_instructions, &Activity::loads, &Activity::stores,
                           &Activity::vector_instructions, &Activity::slow_instructions,
                           &Activity::unit_positions, &Activity::sent_bytes}) {
    require(activity.*count <= kMaxSteppedEvents,
            "a step is above the limit of 2^34 events for --fidelity cycle");
  }
}

StepTime time_pattern(const ComputePattern& pattern, const Machine& machine, Fidelity fidelity,
                      std::span<const Address> operands = {}) {
  std::vector<int64_t> uses(pattern.vertices.size());
  for (const int32_t vertex : pattern.vertex_of_tile) {
    if (vertex >= 0) ++uses[vertex];
  }
  StepTime time;
  std::vector<Cycles> cycles;
  for (size_t k = 0; k < uses.size(); ++k) {
    const Work work =
        describe_work(pattern.kernel, pattern.vertices[k], machine, pattern.scratch_bytes);
    const Activity activity = activity_of(work, machine);
    time.activity.add(activity, uses[k]);
    if (fidelity == Fidelity::Fast) {
      cycles.push_back(time_vertex(work, machine));
      continue;
    }
    require_steppable(activity);
    const OperandBanks banks(pattern.kernel, pattern.vertices[k], operands,
                             machine.tile.bank_bytes);
    cycles.push_back(step_vertex(work, machine, operands.empty() ? nullptr : &banks));
  }
  time.cycles.reserve(pattern.vertex_of_tile.size());
  for (const int32_t vertex : pattern.vertex_of_tile) {
    time.cycles.push_back(vertex < 0 ? 0 : cycles[vertex]);
  }
  return time;
}

StepTime time_exchange(const Program& program, const Step& whole, const Network* network,
                       const Machine& machine, Fidelity fidelity) {
  const auto& step = std::get<ExchangeStep>(whole.action);
  StepTime time;
  for (const Move& move : step.moves) {
    time.activity.add(activity_of(program.transfers[move.transfer]));
  }
  // With the limits on machine keys, this keeps the ports' sums within 64 bits.
  require(time.activity.sent_bytes <= kMaxElements, "an exchange is above the limit of 2^40 bytes");
  if (fidelity == Fidelity::Cycle) require_steppable(time.activity);
  if (whole.queued) return time;
  time.cycles = network ? time_packets(program, step, *network, machine, fidelity)
                : fidelity == Fidelity::Fast ? time_switch(program, step, machine)
                                             : step_switch(program, step, machine);
  return time;
}

StepTime within_limit(StepTime time) {
  for (const Cycles cycles : time.cycles) {
    require(cycles >= 0 && cycles <= kMaxStepCycles, "a step is above the limit of 2^44 cycles");
  }
  return time;
}

}  // namespace

StepTimes::StepTimes(const Program& program, const Network* network, const Machine& machine,
                     const SimulateOptions& options)
    : computes_(program.compute_patterns.size()) {
  const Fidelity fidelity = options.fidelity;
  require(fidelity == Fidelity::Cycle || !options.bank_conflicts,
          "bank conflicts need the cycle-stepped model");
  using Key = std::vector<std::pair<TransferId, int32_t>>;
  std::map<Key, size_t> seen;
  std::vector<const Step*> distinct;
  for_each_step(program, [&](const Step& step) {
    if (const auto* compute = std::get_if<ComputeStep>(&step.action);
        compute && options.bank_conflicts) {
      placed_.try_emplace({compute->pattern, compute->operands});
    }
    const auto* exchange = std::get_if<ExchangeStep>(&step.action);
    if (exchange == nullptr) return;
    Key key = {{{}, step.queued ? 1 : 0}};
    for (const Move& move : exchange->moves) key.emplace_back(move.transfer, move.sender_shift);
    const auto [entry, is_new] = seen.emplace(std::move(key), distinct.size());
    if (is_new) distinct.push_back(&step);
    index_[exchange] = entry->second;
  });
  exchanges_.resize(distinct.size());
  tbb::parallel_for(size_t{0}, distinct.size(), [&](size_t k) {
    exchanges_[k] = within_limit(time_exchange(program, *distinct[k], network, machine, fidelity));
  });
  tbb::parallel_for_each(placed_, [&](auto& entry) {
    const auto& [id, operands] = entry.first;
    entry.second =
        within_limit(time_pattern(program.compute_patterns[id], machine, fidelity, operands));
  });
  if (!placed_.empty()) return;
  tbb::parallel_for(size_t{0}, computes_.size(), [&](size_t k) {
    const ComputePatternId id(k);
    computes_[id] = within_limit(time_pattern(program.compute_patterns[id], machine, fidelity));
  });
}

}  // namespace quiltsim
