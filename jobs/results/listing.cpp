#include <fmt/format.h>

#include <algorithm>

#include "jobs/results/text.h"
#include "jobs/results/training.h"
#include "jobs/results/writers.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

class Listing {
 public:
  explicit Listing(const Program& program) : program_(program) {}

  std::string text() && {
    add("Planned for {}: {} tiles. Estimate: {} cycles.", program_.machine.name,
        grouped(program_.machine.tiles), grouped(program_.estimated_cycles));
    add_streams();
    for (size_t chip = 0; chip < program_.chips.size(); ++chip) add_chip(chip);
    if (program_.training.steps > 0) add_training();
    add_plans();
    for (FunctionId id(0); program_.functions.contains(id); ++id.value) {
      section(fmt::format("Steps of function {}", id.value));
      for (const Step& step : program_.functions[id]) {
        const std::string row =
            program_.rows.contains(step.row) ? program_.rows[step.row].name : "";
        std::visit([&](const auto& action) { add_step(action, row); }, step.action);
      }
    }
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    text_ += printable(fmt::format(format, std::forward<Args>(args)...)) + '\n';
  }
  void section(std::string_view title) { text_ += fmt::format("\n{}\n", title); }

  static std::string_view verb(Direction direction) {
    return direction == Direction::Load ? "load" : "store";
  }

  void add_streams() {
    section("Streams");
    for (const Stream& stream : program_.streams) {
      add("  {} {}: {}{}", verb(stream.direction), stream.name, name_of(stream.host_type),
          to_string(stream.shape));
    }
    for (const auto& [name, value] : program_.fixed_inputs) {
      add("  fixed {}: {}{}", name, name_of(value.type), to_string(value.shape));
    }
  }

  void add_chip(size_t index) {
    const auto& chip = program_.chips[index];
    const MemoryUse& memory = chip.memory;
    section(fmt::format("Memory of chip {}, which runs function {}", index, chip.main.value));
    add("  fullest tile {}: {} bytes, of which {} are resident", memory.fullest_tile,
        grouped(memory.peak()), grouped(memory.resident_bytes));
    for (const auto& [name, bytes, resident] : memory.largest) {
      add("  live at the peak: {}, {} bytes", name, grouped(bytes));
    }
    for (const Resident& resident : chip.residents) {
      add("  {} {} at {}: {}", resident.variable ? "variable" : "constant", resident.name,
          resident.address, to_string(resident.layout));
    }
  }

  void add_training() {
    section("Training");
    for (const std::string& name : program_.training.trained) add("  trained {}", name);
    for (const auto& [name, reason] : program_.training.frozen)
      add("  frozen {}: {}", name, reason);
    add("  recompute: {}", describe_recompute(program_, {}));
    int number = 0;
    for (const Segment& segment : segments_of(program_, {})) {
      add("  segment {}, {} cycles estimated: {}", number++, grouped(segment.cycles),
          fmt::join(segment.nodes, ", "));
    }
  }

  void add_plans() {
    section("Plans");
    for (const Row& row : program_.rows) {
      add("  {} ({}, {}): {} cycles estimated", row.name, row.kind, name_of(row.pass),
          grouped(row.estimated_cycles));
      if (!row.plan.empty()) add("    {}", row.plan);
      if (!row.fused.empty()) add("    fused: {}", fmt::join(row.fused, ", "));
      std::vector<std::string> terms;
      for (const CostTerm& term : row.terms)
        terms.push_back(fmt::format("{} {:.0f}", term.name, term.cycles));
      add("    terms: {}", fmt::join(terms, ", "));
      for (size_t step = 0; step < row.plans.size(); ++step) {
        const auto add_choice = [&](std::string_view label, const PlanChoice& choice) {
          add("    step {} {:9} {:>9} cycles: {}; chunks {}", step, label, grouped(choice.cycles),
              choice.form, to_string(choice.chunks));
        };
        add_choice("chosen", row.plans[step].chosen);
        for (const PlanChoice& other : row.plans[step].runners_up) add_choice("runner-up", other);
      }
    }
  }

  void add_step(const ComputeStep& step, const std::string& row) {
    const ComputePattern& pattern = program_.compute_patterns[step.pattern];
    add("  compute {}: {} of {} on {} tiles; pattern {}; operands at {}", row,
        printable(pattern.kernel.family),
        pattern.vertices.empty() ? "nothing" : to_string(pattern.vertices[0].extents),
        std::ranges::count_if(pattern.vertex_of_tile, [](int32_t vertex) { return vertex >= 0; }),
        step.pattern.value, fmt::join(step.operands, ", "));
  }

  void add_step(const ExchangeStep& step, const std::string& row) {
    add("  exchange {}", row);
    for (const Move& move : step.moves) {
      const Transfer& transfer = program_.transfers[move.transfer];
      const Activity activity = activity_of(transfer);
      add("    transfer {} from {} to {}: {} {}messages, {} bytes sent, {} received",
          move.transfer.value, move.source, move.destination, grouped(activity.messages),
          transfer.paired ? "paired " : "", grouped(activity.sent_bytes),
          grouped(activity.received_bytes));
    }
  }

  void add_step(const OffChipStep& step, const std::string& row) {
    add("  off chip {}", row);
    for (const auto& [stream, remote] : step.hand_overs)
      add("    {} is {}, at no cycles", describe(stream), describe(remote));
    for (const OffChipCopy& copy : step.copies) {
      add("    {} {} at {}: {}", verb(copy.direction), describe(copy.endpoint), copy.address,
          to_string(copy.layout));
      if (copy.window) add("      only the window at {}", to_string(Access{copy.window->starts}));
      if (copy.rows) add("      only the rows in {}", describe(*copy.rows));
      if (!program_.takes_time(copy)) add("      in place, at no cycles");
      if (copy.round) add("      only the part of round {}", *copy.round);
      if (copy.background) {
        add("      in the background as ticket {}, folded on {} tiles",
            copy.background->ticket.value, copy.background->tiles);
      }
    }
  }

  std::string describe(const Endpoint& endpoint) const {
    return std::visit(Overloaded{[&](StreamId id) { return program_.streams[id].name; },
                                 [&](RemoteId id) { return "remote " + program_.remotes[id].name; },
                                 [&](LinkId id) {
                                   const auto& [name, sender, receiver] = program_.links[id];
                                   return fmt::format("{} (stage {} to {})", name, sender,
                                                      receiver);
                                 }},
                      endpoint);
  }

  void add_step(const AwaitStep& step, const std::string& row) {
    std::vector<int32_t> numbers;
    for (const Ticket ticket : step.tickets) numbers.push_back(ticket.value);
    add("  await {}: tickets {}", row, fmt::join(numbers, ", "));
  }

  void add_step(const CallStep& step, const std::string& /*row*/) {
    add("  call function {}, {} times{}", step.function.value, grouped(step.count),
        step.trips ? fmt::format(" or {} if fewer", to_string(*step.trips)) : "");
  }

  const Program& program_;
  std::string text_;
};

}  // namespace

std::string listing(const Program& program) { return Listing(program).text(); }

}  // namespace quiltsim
