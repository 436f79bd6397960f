#include "compiler/lower/calls.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// Arranges a chip's sections into loops.
class Looper {
 public:
  Looper(Program& program, std::array<Function, kSections> bodies) : program_(program) {
    for (size_t k = 0; k < kSections; ++k) {
      if (!bodies[k].empty()) sections_[k] = program.functions.add(std::move(bodies[k]));
    }
  }

  /// In the steady state a stage does one forward and one backward pass in turn. If sending its
  /// results holds it up, it takes its gradients first, because the next stage does the opposite.
  FunctionId main(const Graph& graph) {
    using enum Section;
    const int64_t lead = std::min(graph.execution.lead, graph.execution.micro_batches);
    const int64_t steady = graph.execution.micro_batches - lead;
    const auto [first, second] =
        waits_in(Send) ? std::pair(ReceiveGradients, Send) : std::pair(Send, ReceiveGradients);
    const FunctionId step =
        sequence({{of({Receive, Forward, Send}, lead), lead},
                  {of({Receive, Forward, first, second, Backward, SendGradients}, steady), steady},
                  {of({ReceiveGradients, Backward, SendGradients}, lead), lead},
                  {of({Update}), 1}});
    const FunctionId run = sequence({{of({Start}), 1}, {step, graph.steps}, {of({Finish}), 1}});
    return run.valid() ? run : program_.functions.add({});
  }

 private:
  bool waits_in(Section section) const {
    const FunctionId id = sections_[static_cast<size_t>(section)];
    return id.valid() && std::ranges::any_of(program_.functions[id], [](const Step& step) {
             const auto* off_chip = std::get_if<OffChipStep>(&step.action);
             return off_chip && !off_chip->copies.empty() && !off_chip->copies[0].background;
           });
  }

  FunctionId of(std::initializer_list<Section> sections, int64_t uses = 1) {
    std::vector<CallStep> calls;
    for (const Section section : sections)
      calls.push_back({sections_[static_cast<size_t>(section)]});
    return uses > 0 ? sequence(calls) : FunctionId();
  }

  FunctionId sequence(std::vector<CallStep> calls) {
    std::erase_if(calls, [](const CallStep& call) { return !call.function.valid(); });
    if (calls.empty()) return {};
    if (calls.size() == 1 && calls[0].count == 1) return calls[0].function;
    Function function;
    for (const CallStep& call : calls) function.push_back({call});
    return program_.functions.add(std::move(function));
  }

  Program& program_;
  std::array<FunctionId, kSections> sections_;
};

/// A program numbers counters from the innermost call.
void renumber(Index& index, const std::vector<LoopId>& nest) {
  Index result{.offset = index.offset};
  for (const auto& [variable, coefficient] : index.terms) {
    const auto loop = std::find(nest.rbegin(), nest.rend(), LoopId(variable));
    ensure(loop != nest.rend(), "a step uses the counter of a loop that it is not in");
    result = result + Index::of(static_cast<int32_t>(loop - nest.rbegin())) * coefficient;
  }
  index = result;
}

void renumber(Step& step, const std::vector<LoopId>& nest) {
  for (Rotation& rotation : step.rotations) {
    if (rotation.slot) renumber(*rotation.slot, nest);
  }
  if (auto* call = std::get_if<CallStep>(&step.action); call && call->trips)
    renumber(*call->trips, nest);
  auto* off_chip = std::get_if<OffChipStep>(&step.action);
  if (!off_chip) return;
  for (OffChipCopy& copy : off_chip->copies) {
    if (!copy.window) continue;
    for (Index& start : copy.window->starts) renumber(start, nest);
  }
}

}  // namespace

void Calls::append(Step step) {
  renumber(step, open_);
  (open_.empty() ? sections_[static_cast<size_t>(section_)] : bodies_.back())
      .push_back(std::move(step));
}

void Calls::enter(Section section, LoopId loop) {
  const std::vector<LoopId> nest = nest_of(graph_.loops, loop);
  while (std::ranges::mismatch(open_, nest).in1 != open_.end()) {
    const LoopId ended = open_.back();
    const CallStep call{program_.functions.add(std::move(bodies_.back())),
                        graph_.loops[ended].count, graph_.loops[ended].trips};
    open_.pop_back();
    bodies_.pop_back();
    append(caller_(ended, call));
  }
  section_ = section;
  open_ = nest;
  bodies_.resize(open_.size());
}

void Calls::add(Step step, Section section, LoopId loop) {
  enter(section, loop);
  append(std::move(step));
}

void Calls::add_unless_last(Step step, Section section, LoopId loop) {
  enter(section, loop);
  // Each bound on the trips takes a call of its own, which runs once or not at all.
  std::vector<Index> bounds = {{.offset = graph_.loops[loop].count}};
  if (graph_.loops[loop].trips) bounds.push_back(*graph_.loops[loop].trips);
  std::vector<LoopId> nest = open_;
  nest.resize(open_.size() + bounds.size());
  for (const Index& bound : bounds) {
    renumber(step, nest);
    nest.pop_back();
    step = {CallStep{program_.functions.add({step}), 1, bound + Index::of(loop.value) * -1 + -1}};
  }
  append(std::move(step));
}

FunctionId Calls::finish() && {
  enter(section_, {});
  return Looper(program_, std::move(sections_)).main(graph_);
}

}  // namespace quiltsim
