#include "compiler/lower/estimate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/lower/fabric_estimate.h"
#include "compiler/lower/overlap.h"

namespace quiltsim {
namespace {

/// For each cycle in which an exchange and remote copies both stream, what each loses. They take
/// turns on the links that they share, which are about half of an exchange's and fewer of a copy's.
constexpr double kExchangeDelay = 0.5, kRemoteDelay = 0.25;

/// The slowest of the replicas' links sets the pace for all of them.
double link_rate(const Op& op, const Execution& execution, const Machine& machine) {
  const auto* ring = op.as<op::RingRound>();
  const auto* load = op.as<op::Load>();
  const Link& link =
      execution
          .links[ring ? ring->link : std::get<LinkId>(load ? load->from : op.as<op::Store>()->to)];
  double slowest = std::numeric_limits<double>::infinity();
  for (int64_t replica = 0; replica < std::min(execution.replicas, machine.link.chips_per_card);
       ++replica) {
    const int64_t other = ring ? (replica + 1) % execution.replicas : replica;
    slowest = std::min(slowest, machine.link
                                    .between(replica * execution.stages + link.sender,
                                             other * execution.stages + link.receiver)
                                    .bytes_per_second);
  }
  return slowest;
}

/// What some copies of one step ask of each port.
class PortLoads {
 public:
  /// Without a draft, code takes no time. Without a fabric, nor does the way across the chip.
  PortLoads(const Draft* draft, const Schedule& schedule, const Machine& machine,
            const FabricEstimate* fabric = nullptr)
      : draft_(draft), schedule_(schedule), machine_(machine), fabric_(fabric) {}

  void add(const draft::Copy& copy) {
    if (!copy.buffer.valid() || !copy.takes_time()) return;
    const Port port = copy.port();
    const Bytes bytes = bytes_of(copy);
    const double rate = port == Port::Link
                            ? link_rate(*copy.op, schedule_.graph.execution, machine_)
                            : speed_of(port).bytes_per_second;
    Load& load = loads_[static_cast<int>(port)];
    load.bytes += bytes;
    load.seconds += static_cast<double>(bytes) / rate;
    load.copies.push_back(&copy);
  }

  Bytes bytes(Port port) const { return loads_[static_cast<int>(port)].bytes; }

  Features features(Port port) const {
    Features features;
    if (bytes(port) == 0) return features;
    const Load& load = loads_[static_cast<int>(port)];
    double& latency = features[Feature::OffChipLatency];
    double& streaming = features[Feature::OffChipBytes];
    latency = speed_of(port).latency_seconds * machine_.clock_hz;
    streaming = load.seconds * machine_.clock_hz;
    if (!fabric_) return features;
    const auto [on_chip, memory, fabric_latency] = fabric_->of(load.copies);
    if (port == Port::Remote) latency += fabric_latency;
    streaming = std::max({streaming, memory, on_chip - (port == Port::Remote ? 0 : latency)});
    return features;
  }

  /// Ports work side by side.
  StepEstimate slowest() const {
    StepEstimate slowest;
    const auto time_of = [](const Features& features) {
      return features[Feature::OffChipLatency] + features[Feature::OffChipBytes];
    };
    for (const Port port : {Port::Host, Port::Remote, Port::Link}) {
      if (const Features each = features(port); time_of(each) > time_of(slowest.features))
        slowest = {each, loads_[static_cast<int>(port)].copies.back()};
    }
    return slowest;
  }

 private:
  struct Load {
    Bytes bytes = 0;
    double seconds = 0;
    std::vector<const draft::Copy*> copies;
  };

  const Machine::Port& speed_of(Port port) const {
    const Machine::Port* speeds[] = {&machine_.host, &machine_.remote, &machine_.link};
    return *speeds[static_cast<int>(port)];
  }

  Bytes bytes_of(const draft::Copy& copy) const {
    if (!copy.tensor().valid()) {
      return draft_ ? draft_->buffers[copy.buffer].bytes * draft_->buffers[copy.buffer].width : 0;
    }
    const Layout& layout = schedule_.placements[copy.tensor()]->layout;
    if (copy.part) return OffChipCopy{.layout = layout, .part = copy.part}.bytes(1);
    const Bytes whole = layout.padded_bytes();
    if (!copy.op->as<op::RingRound>()) return whole;
    // The load uses another link.
    return copy.direction == Direction::Store ? ceil_div(whole, schedule_.graph.execution.replicas)
                                              : 0;
  }

  const Draft* draft_;
  const Schedule& schedule_;
  const Machine& machine_;
  const FabricEstimate* fabric_;
  std::array<Load, 3> loads_{};
};

StepEstimate estimate_step(const draft::Step& step, const Draft* draft, const Schedule& schedule,
                           const Machine& machine, const FabricEstimate* fabric) {
  const double sync = step.queued ? 0 : static_cast<double>(machine.sync.cycles);
  if (const auto* compute = std::get_if<draft::Compute>(&step.action)) {
    return {compute->routine->features};
  }
  if (const auto* exchange = std::get_if<draft::Exchange>(&step.action)) {
    Features features = fabric ? fabric->of(*exchange) : rough_features(*exchange, machine);
    features[Feature::Sync] = sync;
    return {features};
  }
  const auto* off_chip = std::get_if<draft::OffChip>(&step.action);
  if (!off_chip || std::ranges::none_of(off_chip->copies, &draft::Copy::takes_time)) return {};
  PortLoads loads(draft, schedule, machine, fabric);
  for (const draft::Copy& copy : off_chip->copies) {
    if (!copy.background) loads.add(copy);
  }
  StepEstimate estimate = loads.slowest();
  estimate.features[Feature::Sync] = sync;
  return estimate;
}

/// Adds up a chip's steps. The remote port's backlog is what makes an await cost anything.
class StageAdder {
 public:
  StageAdder(const Draft& draft, const Schedule& schedule, const Machine& machine,
             const CostModel& model)
      : draft_(draft),
        schedule_(schedule),
        machine_(machine),
        model_(model),
        fabric_(draft, schedule, machine),
        spans_(loop_spans(draft.loops, draft.step_loops())) {
    result.steps.resize(draft.steps.size());
  }

  /// Adds the steps that lie in `loop`, which run this many `times`. After its first trip a loop is
  /// in a steady state, so its second stands for all the others.
  void add_steps(LoopId loop, double times) {
    const Interval span = loop.valid() ? spans_[loop] : Interval{0, std::ssize(draft_.steps) - 1};
    for (int64_t k = span.low; k <= span.high; ++k) {
      LoopId inner = draft_.steps[k].loop;
      if (inner == loop) {
        times_ = times;
        add(draft_.steps[k], result.steps[k]);
        continue;
      }
      while (draft_.loops[inner].outer != loop) inner = draft_.loops[inner].outer;
      const double trips = static_cast<double>(total_trips(draft_.loops, inner)) /
                           static_cast<double>(total_trips(draft_.loops, loop));
      add_steps(inner, times * std::min(trips, 1.0));
      if (trips > 1) add_steps(inner, times * (trips - 1));
      k = spans_[inner].high;
    }
  }

  StageEstimate result;

 private:
  void add(const draft::Step& step, StepEstimate& total) {
    auto [features, last] = estimate_step(step, &draft_, schedule_, machine_, &fabric_);
    double ready = now_;
    const auto* await = std::get_if<draft::Await>(&step.action);
    if (step.queued) {
      queue(step, std::exchange(features, {}));
    } else if (await && await->queued.valid()) {
      const auto& [landing, whole] = queued_.at(await->queued);
      // The wait is the part of the transfer that nothing hides.
      const double wait = std::max(0.0, landing - now_), own = model_.cycles(whole);
      if (own > 0) {
        features.add(whole, wait / own);
      } else {
        features[Feature::Latency] += wait;
      }
    } else if (const auto* off_chip = std::get_if<draft::OffChip>(&step.action)) {
      ready = add_copies(off_chip->copies, step.section);
    } else if (await) {
      for (const draft::Copy& copy : await->copies) {
        if (landings_[copy.background->ticket] > ready) last = &copy;
        ready = std::max(ready, landings_[copy.background->ticket]);
      }
    }
    features[Feature::OffChipBytes] += ready - now_;
    now_ += model_.cycles(features);
    const double cycles = times_ * model_.cycles(features);
    if (step.section == Section::Update) result.update += cycles;
    if (is_looped(step.section))
      (is_forward(step.section) ? result.forward : result.backward) += cycles;
    total.features.add(features, times_);
    if (last) total.last = last;
  }

  /// Exchanges follow each other, as do remote copies, and each one's latency overlaps the next.
  void queue(const draft::Step& step, const Features& features) {
    const bool is_exchange = std::holds_alternative<draft::Exchange>(step.action);
    Features latency;
    for (const Feature part : {Feature::Latency, Feature::OffChipLatency})
      latency[part] = features[part];
    double start = now_;
    for (const Ticket ticket : step.queued->after)
      start = std::max(start, queued_.at(ticket).first);
    // Senders wait to hear that their receivers are ready.
    if (is_exchange) start += static_cast<double>(machine_.exchange.max_latency_cycles);
    double& free = is_exchange ? exchanges_free_ : remote_free_;
    start = std::max(start, free);
    double landing = start + model_.cycles(features);
    if (is_exchange) {
      landing += share_with_remote_copies(start, model_.cycles(features) - model_.cycles(latency));
    } else {
      remote_copies_.push_back(step.queued->ticket);
    }
    free = landing - model_.cycles(latency);
    queued_[step.queued->ticket] = {landing, features};
  }

  /// An exchange that meets remote copies on the links holds them up. Returns its own delay.
  double share_with_remote_copies(double start, double cycles) {
    const double shared = std::clamp(remote_free_ - start, 0.0, cycles);
    remote_free_ += kRemoteDelay * shared;
    std::erase_if(remote_copies_, [&](Ticket ticket) { return queued_[ticket].first <= start; });
    for (const Ticket ticket : remote_copies_) {
      double& landing = queued_[ticket].first;
      landing += kRemoteDelay * std::min(shared, landing - start);
    }
    return kExchangeDelay * shared;
  }

  double cycles(const PortLoads& loads, Port port) const {
    return model_.cycles(loads.features(port));
  }

  /// Returns when the copies that the chip waits for can begin.
  double add_copies(const std::vector<draft::Copy>& copies, Section section) {
    PortLoads waited(&draft_, schedule_, machine_), possible = waited;
    PortLoads hidden(&draft_, schedule_, machine_, &fabric_);
    for (const draft::Copy& copy : copies) {
      (copy.background ? hidden : waited).add(copy);
      if (can_overlap(copy, schedule_.graph)) possible.add(copy);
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
      PortLoads one(&draft_, schedule_, machine_);
      one.add(copy);
      Features features = one.features(Port::Host);
      features[Feature::OffChipLatency] = 0;
      const double busy = model_.cycles(features);
      if (section == Section::Update) result.update_output += busy;
      if (is_looped(section))
        (copy.direction == Direction::Load ? result.input : result.output) += busy;
    }
  }

  /// The background copies of one step all go the same way.
  void note_hidden(const PortLoads& hidden, Direction direction, Section section) {
    double& host = direction == Direction::Load ? result.hidden_input : result.hidden_output;
    host = std::max(host, cycles(hidden, Port::Host));
    if (section == Section::Send) result.hidden_onward += cycles(hidden, Port::Link);
    if (section == Section::SendGradients) result.hidden_back += cycles(hidden, Port::Link);
  }

  void note_possible(const PortLoads& loads, Section section) {
    const Bytes standing = loads.bytes(Port::Host) + loads.bytes(Port::Link);
    result.standing_bytes += standing;
    result.largest_phase = std::max(result.largest_phase, loads.bytes(Port::Remote));
    if (!is_looped(section)) return;
    result.overlappable_bytes +=
        std::llround(times_ * static_cast<double>(standing + loads.bytes(Port::Remote)));
    result.overlappable_cycles += times_ * model_.cycles(loads.slowest().features);
  }

  const Draft& draft_;
  const Schedule& schedule_;
  const Machine& machine_;
  const CostModel& model_;
  const FabricEstimate fabric_;
  const Table<LoopId, Interval> spans_;
  double times_ = 1;  ///< For the step at hand.
  double now_ = 0;
  double remote_free_ = 0, exchanges_free_ = 0;
  std::map<Ticket, std::pair<double, Features>> queued_;  ///< With when each lands.
  std::vector<Ticket> remote_copies_;                     ///< Queued, and perhaps under way.
  std::map<Ticket, double> landings_;
};

/// The time from one stage's start on a micro-batch to the next's, there and back. Both ends of a
/// link wait for one copy, so each is charged half.
double passage(const StageEstimate& stage) {
  return stage.micro_batch() - stage.link / 2 + stage.hidden_onward + stage.hidden_back;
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
double paced_by(std::span<const StageEstimate> stages, size_t slowest, double micro_batches) {
  const StageEstimate& stage = stages[slowest];
  double before = 0, after = 0;
  for (size_t k = 0; k < stages.size(); ++k) {
    if (k != slowest) (k < slowest ? before : after) += passage(stages[k]);
  }
  const double period = std::max({stage.micro_batch(), stage.hidden_onward, stage.hidden_back,
                                  stage.hidden_input, stage.hidden_output});
  const double own = passage(stage) + (micro_batches - 1) * period;
  if (stage.backward == 0) return before + own + after;
  const double lead = std::min(static_cast<double>(stages.size() - 1 - slowest), micro_batches - 1);
  const double first = std::max(0.0, after - lead * stage.forward);
  const double last = std::max(0.0, after - lead * stage.backward);
  return before + own + (lead == micro_batches - 1 ? std::max(first, last) : first + last);
}

/// One micro-batch's time from the first stage to the last, and back.
double way_through(std::span<const StageEstimate> stages) {
  double way = 0;
  for (const StageEstimate& stage : stages) way += passage(stage);
  return way;
}

/// All the micro-batches of one step: as the slowest stage allows, or the slowest round trip.
double micro_batch_loop(std::span<const StageEstimate> stages, double micro_batches) {
  double loop = 0;
  for (size_t k = 0; k < stages.size(); ++k)
    loop = std::max(loop, paced_by(stages, k, micro_batches));
  if (std::ranges::max(stages, {}, &StageEstimate::backward).backward == 0) return loop;
  return std::max(loop, way_through(stages) + (micro_batches - 1) * slowest_round_trip(stages));
}

/// A later stage updates its weights while the earlier ones finish their backward passes.
double exposed_update(std::span<const StageEstimate> stages, double replicas) {
  double exposed = 0, head_start = 0;
  for (const StageEstimate& stage : stages) {
    exposed = std::max(exposed, stage.update + (replicas - 1) * stage.update_output - head_start);
    head_start += stage.backward;
  }
  return exposed;
}

/// What one micro-batch asks of the host link, over all stages.
struct HostUse {
  double input = 0, output = 0;
  double first_input = 0, last_output = 0;  ///< The background copies that nothing can hide.
};

HostUse host_use(std::span<const StageEstimate> stages) {
  HostUse use;
  for (const StageEstimate& stage : stages) {
    use = {use.input + stage.input, use.output + stage.output,
           std::max(use.first_input, stage.hidden_input),
           std::max(use.last_output, stage.hidden_output)};
  }
  return use;
}

}  // namespace

Features step_features(const draft::Step& step, const Schedule& schedule, const Machine& machine) {
  return estimate_step(step, nullptr, schedule, machine, nullptr).features;
}

StageEstimate estimate_stage(const Draft& draft, const Schedule& schedule, const Machine& machine,
                             const CostModel& model) {
  StageAdder adder(draft, schedule, machine, model);
  adder.add_steps({}, 1);
  return std::move(adder.result);
}

double estimate_run(std::span<const StageEstimate> stages, const Graph& graph) {
  const auto steps = static_cast<double>(graph.steps);
  const auto micro_batches = static_cast<double>(graph.execution.micro_batches);
  const auto replicas = static_cast<double>(graph.execution.replicas);
  const HostUse host = host_use(stages);
  const double way = way_through(stages);
  const double update = exposed_update(stages, replicas);
  // Background copies carry on from step to step, so the pipe fills and drains only once.
  const double hidden = std::max(host.first_input, host.last_output);
  const double fillings = hidden > 0 ? 1 : steps;

  // If the chips set the pace, the shared host link only delays the last replica.
  const double step =
      std::max(micro_batch_loop(stages, micro_batches) + update, micro_batches * hidden);
  const double queue = (replicas - 1) * std::max(host.input, host.output);
  const double paced_by_chips =
      steps * step + host.first_input + host.last_output + fillings * queue;

  // If the host link does, it is busy throughout, and then the last micro-batch drains.
  const double busy = steps * micro_batches * replicas * (host.input + host.output);
  const double drain = hidden > 0 ? way : std::max(0.0, way - host.input - host.output);
  return std::max(paced_by_chips, busy + fillings * (drain + update));
}

}  // namespace quiltsim
