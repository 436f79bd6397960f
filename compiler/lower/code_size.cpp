#include "compiler/lower/code_size.h"

#include <algorithm>
#include <set>

namespace quiltsim {

/// Steps that differ only in their addresses share their code.
std::vector<Bytes> code_bytes(const Draft& draft, BufferId buffer, const Machine& machine) {
  std::vector<Bytes> bytes(machine.tiles);
  std::set<std::pair<const void*, int64_t>> counted;
  const auto add_once = [&](const std::vector<Bytes>& code, BufferId beside) {
    const int64_t first = draft.buffers[beside].first_tile;
    if (!counted.emplace(&code, first).second) return;
    for (size_t tile = 0; tile < code.size(); ++tile) bytes[first + tile] += code[tile];
  };
  std::map<std::string, std::vector<char>> kernels;
  std::set<std::pair<const Routine*, std::vector<BufferId>>> calls;
  for (const draft::Step& step : draft.steps) {
    if (step.code != buffer) continue;
    if (const auto* exchange = std::get_if<draft::Exchange>(&step.action)) {
      for (const draft::Move& move : exchange->moves) {
        add_once(move.route->sender_code, move.source);
        add_once(move.route->receiver_code, move.destination);
      }
    } else if (const auto* compute = std::get_if<draft::Compute>(&step.action)) {
      // The rounds of an all-reduce repeat one call on the same buffers.
      if (compute->routine->repeats || !calls.emplace(compute->routine, compute->operands).second)
        continue;
      const Routine& routine = *compute->routine;
      const int64_t first = draft.buffers[compute->operands.back()].first_tile;
      const int64_t end = first + std::ssize(routine.pattern.vertex_of_tile);
      const int64_t copies = std::ranges::count(routine.pattern.kernel.staged, true);
      for (int64_t tile = first; tile < end; ++tile)
        bytes[tile] += (1 + copies) * machine.tile.descriptor_bytes;
      for (const std::string& name :
           {routine.kernel_name, copies > 0 ? "staging" : routine.kernel_name}) {
        std::vector<char>& users = kernels.try_emplace(name, machine.tiles).first->second;
        std::fill(users.begin() + first, users.begin() + end, 1);
      }
    }
  }
  for (const auto& [name, users] : kernels) {
    for (int64_t tile = 0; tile < machine.tiles; ++tile)
      bytes[tile] += users[tile] * machine.tile.kernel_bytes;
  }
  return bytes;
}

void size_code_buffers(Draft& draft, const Machine& machine, int64_t compute_tiles) {
  for (BufferId id(0); draft.buffers.contains(id); ++id.value) {
    Buffer& buffer = draft.buffers[id];
    if (buffer.width > 0) continue;
    const Bytes most = std::ranges::max(code_bytes(draft, id, machine));
    buffer.bytes = round_up(std::max<Bytes>(most, 1), machine.tile.vector_bytes);
    buffer.width = compute_tiles;
  }
}

}  // namespace quiltsim
