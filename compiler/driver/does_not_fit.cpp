// Says why a program is too large, and what could help.

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/driver/fit.h"

namespace quiltsim {
namespace {

bool could_narrow(const Program& program) {
  const std::set<DType> types = program.number_types();
  return std::ranges::any_of(types, is_float) && std::ranges::none_of(types, is_half);
}

/// Twice the stages, with the chips for them if the machine lacks those.
std::string more_stages(const Program& program) {
  const int64_t chips = 2 * program.chip_count();
  return fmt::format("--pipeline-stages {}{}", 2 * program.chips.size(),
                     chips > program.machine.chips ? fmt::format(" --set chips={}", chips) : "");
}

std::string advice(const Program& program, const MemoryUse& use, const CompileOptions& options) {
  const Machine& machine = program.machine;
  const std::optional<int64_t> phases = options.scale.phases;
  const bool weights = 2 * use.resident_bytes > use.peak() && !phases;
  std::vector<std::string> remedies;
  if (!weights && program.batch_rows() > 1)
    remedies.emplace_back("a smaller batch, in more micro-batches");
  if (!phases && machine.remote.capacity_bytes > 0) remedies.emplace_back("--phases auto");
  if (phases.value_or(kAutoPhases) != kAutoPhases)
    remedies.push_back(fmt::format("--phases {}", 2 * *phases));
  const auto is_large = [&](const Stream& stream) {
    return stream.place != Place::Remote &&
           element_count(stream.shape) * size_of(stream.host_type) > use.peak() * machine.tiles / 4;
  };
  if (std::ranges::any_of(program.streams, is_large) && machine.remote.capacity_bytes > 0)
    remedies.emplace_back("--place '*=remote'");
  if (weights) remedies.push_back(more_stages(program));
  if (could_narrow(program)) remedies.emplace_back("--precision fp16");
  const bool sram_suffices = use.peak() <= machine.tile.sram_bytes;
  remedies.push_back(sram_suffices ? fmt::format("--memory-budget {}", use.peak())
                                   : "a machine with more tiles or SRAM");
  return fmt::format("{}Try {}.", weights ? "The weights take the most. " : "",
                     fmt::join(remedies, "; or "));
}

void require_remote_fit(const Program& program) {
  std::vector<Bytes> remote(program.chips.size());
  for (const RemoteTensor& tensor : program.remotes) remote[tensor.stage] += tensor.bytes();
  const Bytes most = std::ranges::max(remote);
  const Bytes capacity = program.machine.remote.capacity_bytes;
  if (most <= capacity) return;
  throw DoesNotFit(fmt::format(
      "a chip needs {} bytes of remote memory, but has {}\nTry {}--set remote.capacity_bytes={}.",
      most, capacity, capacity > 0 ? more_stages(program) + "; or " : "", most));
}

}  // namespace

void require_fit(const Program& program, const CompileOptions& options) {
  require_remote_fit(program);
  const Bytes budget = budget_of(program.machine, options);
  for (size_t chip = 0; chip < program.chips.size(); ++chip) {
    const MemoryUse& use = program.chips[chip].memory;
    if (use.peak() <= budget) continue;
    std::string text = fmt::format(
        "tile {}{} needs {} bytes, which is {} over the {} of {}", use.fullest_tile,
        program.chips.size() > 1 ? fmt::format(" of chip {}", chip) : "", use.peak(),
        use.peak() - budget, budget < program.machine.tile.sram_bytes ? "budget" : "SRAM", budget);
    if (!use.timeline.empty()) {
      const auto peak = std::ranges::max_element(use.timeline, {}, &MemoryUse::Moment::bytes);
      const Row& row = program.rows[peak->row];
      text += fmt::format(", at step {} ({}, {})", peak - use.timeline.begin(), row.name,
                          name_of(row.pass));
    }
    text += fmt::format("\n  {:>10}  weights and constants, in all\n  {:>10}  code and descriptors",
                        use.resident_bytes, use.code_bytes[use.fullest_tile]);
    for (const auto& [name, bytes, resident] : use.largest)
      text += fmt::format("\n  {:>10}  {}", bytes, name);
    throw DoesNotFit(text + "\n" + advice(program, use, options));
  }
}

}  // namespace quiltsim
