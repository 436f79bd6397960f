// Says why a program is too large, and what could help.

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/driver/fit.h"
#include "compiler/scale/places.h"

namespace quiltsim {
namespace {

/// A remedy is named only if a rough count leaves this share of the budget to spare.
constexpr Bytes kMarginShare = 8;

/// These stages, with the chips for them if the machine lacks those.
std::string stages_option(const Program& program, int64_t stages) {
  const int64_t chips = stages * program.replicas;
  return fmt::format("--pipeline-stages {}{}", stages,
                     chips > program.machine.chips ? fmt::format(" --set chips={}", chips) : "");
}

/// The stages that share out the weights thinly enough, or 0. A stage takes whole tensors, so it
/// may get the largest on top of its share.
int64_t stages_needed(const Program& program, const MemoryUse& use, Bytes room) {
  room -= use.peak() - use.resident_bytes;
  const auto largest = std::ranges::find(use.largest, std::optional(true), &LiveTensor::resident);
  if (largest != use.largest.end()) room -= largest->bytes;
  if (room <= 0) return 0;
  return std::ssize(program.chips) * std::max<int64_t>(2, ceil_div(use.resident_bytes, room));
}

/// In training, fp16 weights come on top of their master copies.
bool fits_in_fp16(const Program& program, const MemoryUse& use, Bytes room) {
  const std::set<DType> types = program.number_types();
  const Bytes code = use.code_bytes[use.fullest_tile];
  const Bytes masters = program.training.trained.empty() ? 0 : use.resident_bytes;
  return std::ranges::any_of(types, is_float) && std::ranges::none_of(types, is_half) &&
         code + (use.peak() - code) / 2 + masters <= room;
}

/// The option that moves more to remote memory, if there is one.
std::optional<std::string> more_streaming(const Program& program, const ScaleOptions& scale,
                                          Bytes budget) {
  const Machine& machine = program.machine;
  if (machine.remote.capacity_bytes == 0) return {};
  // The host link moves only whole tensors.
  const auto is_large = [&](const Stream& stream) {
    return stream.place != Place::Remote &&
           element_count(stream.shape) * size_of(stream.host_type) >
               largest_whole_tensor(budget * machine.tiles);
  };
  if (std::ranges::any_of(program.streams, is_large)) return "--place '*=remote'";
  const bool all_remote = !scale.places.empty() && scale.places.back().pattern == "*" &&
                          scale.places.back().place == Place::Remote;
  if (scale.phases ? scale.phases == kAutoPhases : all_remote) return {};
  return "--phases auto";
}

std::string advice(const Program& program, const MemoryUse& use, const CompileOptions& options) {
  const Bytes budget = budget_of(program.machine, options), room = budget - budget / kMarginShare;
  const bool weights = 2 * use.resident_bytes > use.peak() && !options.scale.phases;
  std::vector<std::string> remedies;
  if (!weights && program.batch_rows() > 1)
    remedies.emplace_back("a smaller batch, in more micro-batches");
  if (const auto option = more_streaming(program, options.scale, budget))
    remedies.push_back(*option);
  if (const int64_t stages = weights ? stages_needed(program, use, room) : 0)
    remedies.push_back(stages_option(program, stages));
  if (fits_in_fp16(program, use, room)) remedies.emplace_back("--precision fp16");
  const bool sram_suffices = use.peak() <= program.machine.tile.sram_bytes;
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
  // Twice the stages seldom halve the fullest one's share.
  const bool stages_do = 3 * most <= 4 * capacity;
  throw DoesNotFit(fmt::format(
      "a chip needs {} bytes of remote memory, but has {}\nTry {}--set remote.capacity_bytes={}.",
      most, capacity,
      stages_do ? stages_option(program, 2 * std::ssize(program.chips)) + "; or " : "", most));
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
