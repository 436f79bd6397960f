#include "compiler/lower/addresses.h"

#include <algorithm>

#include "compiler/lower/code_size.h"
#include "compiler/lower/temporaries.h"
#include "compiler/lower/tile_ranges.h"

namespace quiltsim {
namespace {

constexpr size_t kLargestShown = 8;
/// With fewer banks than this, keeping operands apart would take too much of SRAM.
constexpr int64_t kFewestBanks = 8;

/// Where everything lies, for one way of treating banks.
struct Allocation {
  std::vector<Address> temporaries;
  Address top = 0;  ///< Of the residents.
  std::vector<Bytes> tile_bytes;
};

Allocation allocate_tiles(const Temporaries& temporaries, const std::vector<Bytes>& residents,
                          const std::vector<Bytes>& code, Bytes bank) {
  Allocation allocation{allocate(temporaries.blocks, bank)};
  const std::vector<Bytes> low =
      heights(temporaries.blocks, allocation.temporaries, std::ssize(code));
  for (size_t tile = 0; tile < code.size(); ++tile) {
    const bool apart = temporaries.streams_resident && residents[tile] > 0;
    const Bytes below_residents = apart ? round_up(low[tile], bank) : low[tile];
    allocation.top = std::max(allocation.top, below_residents + residents[tile]);
    allocation.tile_bytes.push_back(std::max(below_residents, low[tile] + code[tile]) +
                                    residents[tile]);
  }
  return allocation;
}

std::vector<LiveTensor> largest_at(const Draft& draft, const Graph& graph,
                                   const Temporaries& temporaries, int64_t tile, int32_t step) {
  std::vector<LiveTensor> live;
  const auto note = [&](const Buffer& buffer) {
    if (tile < buffer.first_tile || tile >= buffer.first_tile + buffer.width) return;
    std::string name = buffer.tensor.valid() ? graph.tensors[buffer.tensor].name
                       : graph.ops[buffer.owner].as<op::LoadCode>()
                           ? "a phase's code"
                           : "operand of " + graph.ops[buffer.owner].origin.name;
    live.push_back({name.empty() ? "unnamed " + to_string(graph.shape(buffer.tensor)) : name,
                    buffer.bytes * buffer.depth, buffer.stored != nullptr});
  };
  for (size_t k = 0; k < temporaries.ids.size(); ++k) {
    const Block& block = temporaries.blocks[k];
    if (block.first_step <= step && step <= block.last_step)
      note(draft.buffers[temporaries.ids[k]]);
  }
  for (const Buffer& buffer : draft.buffers) {
    if (buffer.stored) note(buffer);
  }
  std::ranges::stable_sort(live, std::greater{}, &LiveTensor::bytes);
  live.resize(std::min(live.size(), kLargestShown));
  return live;
}

/// Fills in what the fullest tile holds, step by step.
void describe_use(MemoryUse& use, const Draft& draft, const Graph& graph,
                  const Temporaries& temporaries) {
  const auto tiles = std::ssize(use.tile_bytes);
  use.fullest_tile = std::ranges::max_element(use.tile_bytes) - use.tile_bytes.begin();
  std::vector<Bytes> weights(tiles);
  for (const Buffer& buffer : draft.buffers) {
    for (int64_t tile = 0; buffer.stored && tile < buffer.width; ++tile)
      weights[buffer.first_tile + tile] += buffer.bytes;
  }
  const std::vector<Bytes> peaks = live_peaks(temporaries.blocks, tiles);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    use.live_bytes = std::max(use.live_bytes, peaks[tile] + weights[tile] + use.code_bytes[tile]);
  }
  use.resident_bytes = weights[use.fullest_tile];
  const std::vector<Bytes> live = live_over_time(temporaries.blocks, use.fullest_tile,
                                                 static_cast<int32_t>(draft.steps.size()));
  for (const Bytes bytes : live)
    use.timeline.push_back({{}, bytes + use.resident_bytes + use.code_bytes[use.fullest_tile]});
  const auto peak_step = static_cast<int32_t>(std::ranges::max_element(live) - live.begin());
  use.largest = largest_at(draft, graph, temporaries, use.fullest_tile, peak_step);
}

}  // namespace

AddressMap assign_addresses(Draft& draft, const Graph& graph, Machine machine) {
  const int64_t compute_tiles = machine.tiles;
  machine.tiles += graph.execution.io_tiles;
  const ResidentStack residents = choose_tile_ranges(draft, machine, compute_tiles);
  size_code_buffers(draft, machine, compute_tiles);
  const std::vector<Bytes> code = code_bytes(draft, {}, machine);
  const Temporaries temporaries = temporaries_of(draft);
  const bool has_banks = machine.tile.sram_bytes >= kFewestBanks * machine.tile.bank_bytes;
  const Allocation allocation =
      allocate_tiles(temporaries, residents.heights, code, has_banks ? machine.tile.bank_bytes : 1);

  AddressMap map{{allocation.tile_bytes, code},
                 std::vector<std::vector<BufferId>>(draft.steps.size()),
                 Table<LoopId, std::vector<BufferId>>(draft.loops.size())};
  for (BufferId id(0); draft.buffers.contains(id); ++id.value) {
    if (draft.buffers[id].stored) draft.buffers[id].address = allocation.top - residents.depths[id];
  }
  for (size_t k = 0; k < temporaries.ids.size(); ++k) {
    Buffer& buffer = draft.buffers[temporaries.ids[k]];
    buffer.address = allocation.temporaries[k];
    if (buffer.standing) continue;
    const LoopId loop = temporaries.first_loops[k];
    (loop.valid() ? map.fresh_in_loop[loop] : map.fresh[temporaries.first_uses[k]])
        .push_back(temporaries.ids[k]);
  }
  describe_use(map.use, draft, graph, temporaries);
  return map;
}

Bytes bank_padding_bytes(const Draft& draft, const MemoryUse& use) {
  std::vector<Bytes> residents(use.tile_bytes.size());
  Address top = 0;
  for (const Buffer& buffer : draft.buffers) {
    if (buffer.stored) top = std::max(top, buffer.address + buffer.bytes);
  }
  for (const Buffer& buffer : draft.buffers) {
    for (int64_t tile = 0; buffer.stored && tile < buffer.width; ++tile) {
      Bytes& height = residents[buffer.first_tile + tile];
      height = std::max(height, top - buffer.address);
    }
  }
  const Allocation packed = allocate_tiles(temporaries_of(draft), residents, use.code_bytes, 1);
  return std::max<Bytes>(0, use.peak() - std::ranges::max(packed.tile_bytes));
}

}  // namespace quiltsim
