#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "jobs/results/bottleneck.h"
#include "jobs/results/energy.h"
#include "jobs/results/generation.h"
#include "jobs/results/text.h"
#include "jobs/results/training.h"
#include "jobs/results/writers.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

constexpr size_t kSlowestOps = 8;

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("{:<13}{}\n", label, text);
}

std::string estimate_error(Cycles estimated, Cycles simulated) {
  return (estimated >= simulated && simulated > 0 ? "+" : "") +
         percent(estimated - simulated, simulated);
}

std::string heading(const Results& results) {
  const Machine& machine = results.machine;
  return fmt::format("{} on {}: {}{} tiles at {}{}{}\n\n", printable(results.model),
                     printable(machine.name),
                     machine.chips > 1 ? fmt::format("{} chips of ", machine.chips) : "",
                     grouped(machine.tiles), with_prefix(machine.clock_hz, "Hz"),
                     results.options.fidelity == Fidelity::Cycle ? ", cycle-stepped" : "",
                     results.timing && !results.options.values ? " (timing only)" : "");
}

std::string notice_lines(const Results& results) {
  std::string text;
  for (const std::string& notice : results.notices) text += line("Note", printable(notice));
  return text;
}

std::string timing_lines(const Results& results) {
  const Timing& timing = *results.timing;
  const Program& program = results.program;
  const CycleSplit split = total_split(timing);
  double flops = 0;
  for (const Row& row : program.rows) flops += row.flops;
  const double time = seconds(results);
  const auto share = [&](Cycles part) { return percent(part, split.total()); };

  std::string text =
      line("Cycles", fmt::format("{} simulated, {} estimated ({})", grouped(timing.cycles),
                                 grouped(program.estimated_cycles),
                                 estimate_error(program.estimated_cycles, timing.cycles)));
  text +=
      line("Time", fmt::format("{}, after a one-off load of {}", with_prefix(time, "s"),
                               with_prefix(timing.load_cycles / results.machine.clock_hz, "s")));
  if (timing.cycles == 0) return text;
  const double rate = program.samples / time;
  text += line("Throughput",
               fmt::format("{} samples/s, {}",
                           rate < 100 ? fmt::format("{:.3g}", rate) : grouped(std::llround(rate)),
                           with_prefix(flops / time, "FLOP/s")));
  text += line("Utilisation", percent(utilisation(results), 1));
  const double joules = energy_joules(results.machine, timing).total();
  text += line("Energy", fmt::format("{} at {}, on {} mm2 (from assumed coefficients)",
                                     with_prefix(joules, "J"), with_prefix(joules / time, "W"),
                                     grouped(std::llround(area_mm2(results.machine).total()))));
  text += line("Bottleneck", bottleneck(split));
  return text + line("Split", fmt::format("compute {}, exchange {}, sync {}, off chip {}",
                                          share(split.compute), share(split.exchange),
                                          share(split.sync), share(split.off_chip)));
}

std::string product_lines(const Program& program) {
  std::map<std::string, double> flops;
  double total = 0;
  for (const Row& row : program.rows) {
    if (!row.unit.empty()) flops[row.unit] += row.flops;
    total += row.flops;
  }
  std::vector<std::pair<std::string, double>> units(flops.begin(), flops.end());
  std::ranges::stable_sort(units, std::greater(), [](const auto& unit) { return unit.second; });
  std::string text;
  for (const auto& [unit, amount] : units) {
    text += line(text.empty() ? "Products" : "",
                 fmt::format("{}: {} of the FLOPs", printable(unit), percent(amount, total)));
  }
  return text;
}

std::string memory_lines(const Results& results) {
  const MemoryUse& memory = fullest_memory(results.program);
  const Machine::Tile& tile = results.machine.tile;
  std::string text = line(
      "Fullest tile", fmt::format("{} of {} bytes ({}), on tile {}", grouped(memory.peak()),
                                  grouped(tile.sram_bytes), percent(memory.peak(), tile.sram_bytes),
                                  memory.fullest_tile));
  const Bytes code = memory.code_bytes.empty() ? 0 : std::ranges::max(memory.code_bytes);
  if (code > tile.executable_bytes) {
    text += line("Code", fmt::format("{} bytes on one tile; only {} are executable", grouped(code),
                                     grouped(tile.executable_bytes)));
  }
  return text;
}

std::string guess_lines(const TrainingFacts& training) {
  std::map<std::string, std::vector<std::string>> names;
  for (const auto& [name, reason] : training.guesses)
    names[printable(reason)].push_back(printable(name));
  std::string text;
  for (const auto& [reason, list] : names) {
    text +=
        line(text.empty() ? "Guessed" : "", fmt::format("{} ({})", fmt::join(list, ", "), reason));
  }
  return text;
}

std::string nan_line(const Results& results) {
  const std::optional<NanOrigin>& origin = results.values.first_nan;
  if (!origin) return "";
  const Row& row = results.program.rows[origin->row];
  const std::string fused =
      row.fused.empty() ? "" : fmt::format(", fused with {}", fmt::join(row.fused, ", "));
  return line("NaN", printable(fmt::format("in '{}', first made by '{}' ({}{}) in the {} pass",
                                           results.program.streams[origin->result].name, row.name,
                                           row.kind, fused, name_of(row.pass))));
}

std::string idle_chips_line(const Results& results) {
  const int64_t idle = results.machine.chips - results.program.chip_count();
  if (idle <= 0) return "";
  return line("Idle chips", fmt::format("{} of {}; utilisation, energy and area count them",
                                        grouped(idle), grouped(results.machine.chips)));
}

std::string training_lines(const Results& results) {
  const TrainingFacts& training = results.program.training;
  if (training.steps == 0) return "";
  std::string text =
      line("Parameters",
           fmt::format("{} trained ({} elements), {} frozen", grouped(training.trained.size()),
                       grouped(training.trained_elements), grouped(training.frozen.size())));
  text += guess_lines(training);
  text += line("Recompute", describe_recompute(results.program, results.timing));
  if (const std::optional<int64_t> skipped = skipped_steps(results.values)) {
    text += line("Skipped", fmt::format("{} of {} steps, for overflow", grouped(*skipped),
                                        grouped(training.steps)));
  }
  const std::vector<double>& losses = results.losses;
  if (losses.empty()) return text;
  return text + line("Loss", losses.size() == 1 ? fmt::format("{:.4g}", losses[0])
                                                : fmt::format("{:.4g} in step 1, {:.4g} in step {}",
                                                              losses.front(), losses.back(),
                                                              grouped(losses.size())));
}

std::string phase_lines(const PhaseFigures& phase) {
  const auto bytes = [](double amount) { return with_prefix(amount, "B"); };
  return line("", fmt::format("{} of the memory roofline, {} of the compute roofline",
                              percent(phase.memory_share, 1), percent(phase.compute_share, 1))) +
         line("", fmt::format("remote memory moves {} of weights and {} of cache",
                              bytes(phase.weight_bytes), bytes(phase.cache_bytes)));
}

std::string generation_lines(const Results& results) {
  if (!results.generation) return "";
  const Generation& generation = *results.generation;
  const auto batch = static_cast<double>(generation.batch);
  const auto bytes = [](Bytes amount) { return with_prefix(static_cast<double>(amount), "B"); };
  std::string text =
      line("Tokens", fmt::format("a batch of {}: {} in each prompt, {} at a time, and {} new",
                                 grouped(generation.batch), grouped(generation.prompt_tokens),
                                 grouped(generation.chunk), grouped(generation.new_tokens))) +
      line("Weights", fmt::format("{}, of which {} in SRAM", bytes(generation.weight_bytes),
                                  bytes(generation.resident_weight_bytes))) +
      line("Cache", fmt::format("{}, in {}", bytes(generation.cache_bytes),
                                generation.cache_is_resident ? "SRAM" : "remote memory"));
  if (!results.timing) return text;
  const auto [prefill, decode] = generation_figures(results);
  text += line("First token", fmt::format("{} and {}", with_prefix(prefill.seconds, "s"),
                                          with_prefix(prefill.joules, "J"))) +
          phase_lines(prefill);
  if (!decode) return text + '\n';
  return text +
         line("Decode step",
              fmt::format("{}: {:.1f} tokens/s, at {} each", with_prefix(decode->seconds, "s"),
                          batch / decode->seconds, with_prefix(decode->joules / batch, "J"))) +
         phase_lines(*decode) + '\n';
}

std::string scaling_lines(const Results& results) {
  const Program& program = results.program;
  const ChipProgram& first = program.chips[0];
  std::vector<std::string> parts;
  const auto note = [&](int64_t count, int64_t least, std::string_view what) {
    if (count >= least) parts.push_back(fmt::format("{} {}", what, grouped(count)));
  };
  note(std::ssize(program.chips), 2, "stages");
  note(program.replicas, 2, "replicas");
  note(program.micro_batches, 2, "micro-batches");
  note(first.phases, 1, "phases");
  note(first.io_tiles, 1, "I/O tiles");
  if (parts.empty()) return "";
  const std::string text = line("Scaling", fmt::format("{}", fmt::join(parts, ", ")));
  if (program.chip_count() == 1) return text;
  return text + line("Bubble", percent(bubble(*results.timing), 1) + " of the chips' time is idle");
}

std::string slowest_ops(const Results& results) {
  const auto& splits = results.timing->rows;
  std::vector<RowId> order;
  for (RowId row(0); splits.contains(row); ++row.value) order.push_back(row);
  std::ranges::stable_sort(order, std::greater(), [&](RowId row) { return splits[row].total(); });
  order.resize(std::min(order.size(), kSlowestOps));

  constexpr std::string_view kFormat = "{:<32} {:<14} {:>12} {:>6} {:>12} {:>7}  {}\n";
  std::string text = '\n' + fmt::format(kFormat, "Slowest ops", "Kind", "Simulated", "Share",
                                        "Estimated", "Error", "Bound by");
  for (const RowId id : order) {
    const Row& row = results.program.rows[id];
    const Cycles cycles = splits[id].total();
    const std::string pass =
        row.pass == Pass::Forward ? "" : fmt::format(" ({})", name_of(row.pass));
    text += fmt::format(
        kFormat, shortened(row.name + pass, 32), shortened(row.kind, 14), grouped(cycles),
        percent(cycles, static_cast<double>(results.timing->cycles) * results.program.chip_count()),
        grouped(row.estimated_cycles), estimate_error(row.estimated_cycles, cycles),
        bottleneck(splits[id]));
  }
  return text;
}

std::string largest_errors(const Results& results) {
  if (results.errors.empty()) return "";
  constexpr std::string_view kFormat = "{:<32} {:<14} {:>12} {:>12}\n";
  const auto row = [&](const NodeError& node) {
    return fmt::format(kFormat, shortened(node.name, 32), shortened(node.kind, 14),
                       fmt::format("{:.2e}", node.error), fmt::format("{:+.2e}", node.growth));
  };
  std::vector<NodeError> errors = results.errors;
  std::ranges::stable_sort(errors, std::greater(), &NodeError::growth);
  errors.resize(std::min(errors.size(), kSlowestOps));
  std::string text =
      '\n' + fmt::format(kFormat, "Where error grows most", "Kind", "Error", "Growth");
  for (const NodeError& node : errors) text += row(node);
  return text + "The last node:\n" + row(results.errors.back());
}

}  // namespace

std::string summary(const Results& results) {
  if (results.timing) {
    return heading(results) + generation_lines(results) + timing_lines(results) +
           product_lines(results.program) + scaling_lines(results) + idle_chips_line(results) +
           memory_lines(results) + training_lines(results) + nan_line(results) +
           notice_lines(results) + slowest_ops(results) + largest_errors(results);
  }
  return heading(results) + generation_lines(results) +
         line("Cycles", grouped(results.program.estimated_cycles) + " estimated") +
         product_lines(results.program) + idle_chips_line(results) + memory_lines(results) +
         guess_lines(results.program.training) + notice_lines(results);
}

}  // namespace quiltsim
