#include "jobs/results/peak_memory.h"

#include <algorithm>

namespace quiltsim {

std::vector<MemoryPart> parts_at_peak(const MemoryUse& memory) {
  if (memory.tile_bytes.empty()) return {};
  const Bytes code = memory.fullest_tile < std::ssize(memory.code_bytes)
                         ? memory.code_bytes[memory.fullest_tile]
                         : 0;
  Bytes live = code + memory.resident_bytes;
  for (const MemoryUse::Moment& moment : memory.timeline) live = std::max(live, moment.bytes);
  Bytes residents = memory.resident_bytes;
  Bytes tensors = live - code - residents;
  std::vector<MemoryPart> parts;
  for (const auto& [name, bytes, resident] : memory.largest) {
    if (!resident) continue;
    (*resident ? residents : tensors) -= bytes;
    parts.push_back({name, *resident ? "resident" : "tensor", bytes});
  }
  parts.insert(parts.end(),
               {{"other weights and constants", "resident", residents},
                {"other tensors", "tensor", tensors},
                {"code and descriptors", "code", code},
                {"gaps between buffers, and bank padding", "gaps", memory.peak() - live}});
  std::erase_if(parts, [](const MemoryPart& part) { return part.bytes == 0; });
  return parts;
}

}  // namespace quiltsim
