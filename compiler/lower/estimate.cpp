#include "compiler/lower/estimate.h"

#include <algorithm>

#include "compiler/lower/overlap.h"
#include "compiler/plan/exchange_cost.h"

namespace quiltsim {
namespace {

const Machine::Port& speed_of(Port port, const Machine& machine) {
  const Machine::Port* speeds[] = {&machine.host, &machine.remote, &machine.link};
  return *speeds[static_cast<int>(port)];
}

/// The bytes of some copies of one step, by port.
class Burden {
 public:
  void add(const draft::Copy& copy, const Draft* draft, const Schedule& schedule) {
    if (!copy.buffer.valid()) return;
    Bytes& bytes = bytes_[static_cast<int>(copy.port())];
    if (!copy.tensor().valid()) {
      if (draft) bytes += draft->buffers[copy.buffer].bytes * draft->buffers[copy.buffer].width;
      return;
    }
    const Bytes whole = schedule.placements[copy.tensor()]->layout.padded_bytes();
    if (!copy.op->as<op::RingRound>()) {
      bytes += whole;
    } else if (copy.direction == Direction::Store) {  // The load uses another link.
      bytes += ceil_div(whole, schedule.graph.duty.replicas);
    }
  }

  Bytes bytes(Port port) const { return bytes_[static_cast<int>(port)]; }

  Features features(Port port, const Machine& machine) const {
    Features features;
    if (bytes(port) == 0) return features;
    const auto& [bytes_per_second, latency_seconds] = speed_of(port, machine);
    features[Feature::OffChipLatency] = latency_seconds * machine.clock_hz;
    features[Feature::OffChipBytes] =
        static_cast<double>(bytes(port)) / bytes_per_second * machine.clock_hz;
    return features;
  }

  /// Ports work side by side.
  Features slowest(const Machine& machine) const {
    return std::ranges::max({features(Port::Host, machine), features(Port::Remote, machine),
                             features(Port::Link, machine)},
                            {}, [](const Features& each) {
                              return each[Feature::OffChipLatency] + each[Feature::OffChipBytes];
                            });
  }

 private:
  std::array<Bytes, 3> bytes_{};
};

Features features_of(const draft::Step& step, const Draft* draft, const Schedule& schedule,
                     const Machine& machine) {
  return std::visit(Overloaded{
                        [](const draft::Compute& compute) { return compute.routine->features; },
                        [&](const draft::Exchange& exchange) {
                          Features features = exchange_step_features(machine);
                          for (const draft::Move& move : exchange.moves)
                            features.add(move.route->features);
                          return features;
                        },
                        [&](const draft::OffChip& off_chip) {
                          Burden burden;
                          for (const draft::Copy& copy : off_chip.copies) {
                            if (!copy.background) burden.add(copy, draft, schedule);
                          }
                          Features features = burden.slowest(machine);
                          features[Feature::Sync] = static_cast<double>(machine.sync.cycles);
                          return features;
                        },
                        [](const draft::Await&) { return Features(); },
                    },
                    step.action);
}

/// Adds up a chip's steps. The remote port's backlog is what makes an await cost anything.
class StageAdder {
 public:
  StageAdder(const Draft& draft, const Schedule& schedule, const Machine& machine,
             const CostModel& model)
      : draft_(draft), schedule_(schedule), machine_(machine), model_(model) {}

  void add(const draft::Step& step) {
    Features features = features_of(step, &draft_, schedule_, machine_);
    double ready = now_;
    if (const auto* off_chip = std::get_if<draft::OffChip>(&step.action)) {
      ready = add_copies(off_chip->copies, step.section);
    } else if (const auto* await = std::get_if<draft::Await>(&step.action)) {
      for (const draft::Copy& copy : await->copies)
        ready = std::max(ready, landings_[copy.background->ticket]);
    }
    features[Feature::OffChipBytes] += ready - now_;
    const double cycles = model_.cycles(features);
    now_ += cycles;
    if (step.section == Section::Update) result.update += cycles;
    if (is_looped(step.section))
      (is_forward(step.section) ? result.forward : result.backward) += cycles;
    result.steps.push_back(features);
  }

  StageEstimate result;

 private:
  double cycles(const Burden& burden, Port port) const {
    return model_.cycles(burden.features(port, machine_));
  }

  /// Returns when the copies that the chip waits for can begin.
  double add_copies(const std::vector<draft::Copy>& copies, Section section) {
    Burden waited, hidden, possible;
    for (const draft::Copy& copy : copies) {
      (copy.background ? hidden : waited).add(copy, &draft_, schedule_);
      if (can_overlap(copy, schedule_.graph)) possible.add(copy, &draft_, schedule_);
    }
    note_possible(possible, section);
    note_host(copies, section);
    if (is_looped(section)) result.link += cycles(waited, Port::Link);
    note_hidden(hidden, copies[0].direction, section);
    const double latency = machine_.remote.latency_seconds * machine_.clock_hz;
    const double start = std::max(now_, remote_free_ - latency);
    if (hidden.bytes(Port::Remote) > 0) remote_free_ = start + cycles(hidden, Port::Remote);
    for (const draft::Copy& copy : copies) {
      if (copy.background && copy.port() == Port::Remote)
        landings_[copy.background->ticket] = remote_free_;
    }
    return waited.bytes(Port::Remote) > 0 ? start : now_;
  }

  void note_host(const std::vector<draft::Copy>& copies, Section section) {
    for (const draft::Copy& copy : copies) {
      Burden one;
      one.add(copy, &draft_, schedule_);
      Features features = one.features(Port::Host, machine_);
      features[Feature::OffChipLatency] = 0;
      const double busy = model_.cycles(features);
      if (section == Section::Update) result.update_output += busy;
      if (is_looped(section))
        (copy.direction == Direction::Load ? result.input : result.output) += busy;
    }
  }

  /// The background copies of one step all go the same way.
  void note_hidden(const Burden& hidden, Direction direction, Section section) {
    double& host = direction == Direction::Load ? result.hidden_input : result.hidden_output;
    host = std::max(host, cycles(hidden, Port::Host));
    if (section == Section::Send) result.hidden_onward += cycles(hidden, Port::Link);
    if (section == Section::SendGradients) result.hidden_back += cycles(hidden, Port::Link);
  }

  void note_possible(const Burden& burden, Section section) {
    const Bytes standing = burden.bytes(Port::Host) + burden.bytes(Port::Link);
    result.standing_bytes += standing;
    result.largest_phase = std::max(result.largest_phase, burden.bytes(Port::Remote));
    if (!is_looped(section)) return;
    result.overlappable_bytes += standing + burden.bytes(Port::Remote);
    result.overlappable_cycles += model_.cycles(burden.slowest(machine_));
  }

  const Draft& draft_;
  const Schedule& schedule_;
  const Machine& machine_;
  const CostModel& model_;
  double now_ = 0;
  double remote_free_ = 0;
  std::map<Ticket, double> landings_;
};

/// The time from one stage's start on a micro-batch to the next's, there and back. Both ends of a
/// link wait for one copy, so each is charged half.
double passage(const StageEstimate& stage) {
  return stage.turn() - stage.link / 2 + stage.hidden_onward + stage.hidden_back;
}

/// In training, a run of n stages has only n micro-batches under way, so a round trip through it
/// bounds the time between two of them.
double slowest_round_trip(std::span<const StageEstimate> stages) {
  double slowest = 0;
  for (size_t first = 0; first < stages.size(); ++first) {
    double trip = -stages[first].hidden_back;
    for (size_t last = first; last < stages.size(); ++last) {
      trip += passage(stages[last]);
      slowest = std::max(
          slowest, (trip - stages[last].hidden_onward) / static_cast<double>(last - first + 1));
    }
  }
  return slowest;
}

/// One step, if stage `slowest` sets the pace: the way to it and back, its own micro-batches, and
/// its waits for the first and the last gradient, less the work that it has at hand meanwhile.
double paced_by(std::span<const StageEstimate> stages, size_t slowest, double turns) {
  const StageEstimate& stage = stages[slowest];
  double before = 0, after = 0;
  for (size_t k = 0; k < stages.size(); ++k) {
    if (k != slowest) (k < slowest ? before : after) += passage(stages[k]);
  }
  const double period = std::max({stage.turn(), stage.hidden_onward, stage.hidden_back,
                                  stage.hidden_input, stage.hidden_output});
  const double own = passage(stage) + (turns - 1) * period;
  if (stage.backward == 0) return before + own + after;
  const double lead = std::min(static_cast<double>(stages.size() - 1 - slowest), turns - 1);
  const double first = std::max(0.0, after - lead * stage.forward);
  const double last = std::max(0.0, after - lead * stage.backward);
  return before + own + (lead == turns - 1 ? std::max(first, last) : first + last);
}

}  // namespace

Features step_features(const draft::Step& step, const Schedule& schedule, const Machine& machine) {
  return features_of(step, nullptr, schedule, machine);
}

StageEstimate estimate_stage(const Draft& draft, const Schedule& schedule, const Machine& machine,
                             const CostModel& model) {
  StageAdder adder(draft, schedule, machine, model);
  for (const draft::Step& step : draft.steps) adder.add(step);
  return std::move(adder.result);
}

double estimate_run(std::span<const StageEstimate> stages, const Graph& graph) {
  const auto turns = static_cast<double>(graph.duty.micro_batches);
  const auto replicas = static_cast<double>(graph.duty.replicas);
  const auto steps = static_cast<double>(graph.steps);
  double loop = 0, update = 0, head_start = 0, way = 0;
  double input = 0, output = 0, first_input = 0, last_output = 0;
  for (size_t k = 0; k < stages.size(); ++k) {
    const StageEstimate& stage = stages[k];
    loop = std::max(loop, paced_by(stages, k, turns));
    // A later stage updates its weights while the earlier ones finish their backward passes.
    update = std::max(update, stage.update + (replicas - 1) * stage.update_output - head_start);
    head_start += stage.backward;
    way += passage(stage);
    input += stage.input;
    output += stage.output;
    first_input = std::max(first_input, stage.hidden_input);
    last_output = std::max(last_output, stage.hidden_output);
  }
  const double hidden_host = std::max(first_input, last_output);
  if (head_start > 0) loop = std::max(loop, way + (turns - 1) * slowest_round_trip(stages));
  // All chips share the host link. It delays the last replica, and may set the pace.
  const double queue = (replicas - 1) * std::max(input, output);
  const double paced_by_chips = steps * std::max(loop + update, turns * hidden_host) + first_input +
                                last_output + (hidden_host > 0 ? 1 : steps) * queue;
  const double drain = hidden_host > 0 ? way : std::max(0.0, way - input - output);
  const double paced_by_host = steps * turns * replicas * (input + output) +
                               (hidden_host > 0 ? 1 : steps) * (drain + update);
  return std::max(paced_by_chips, paced_by_host);
}

}  // namespace quiltsim
