#include "compiler/lower/addresses.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/memory/allocate.h"
#include "vertices/vertices.h"

namespace quiltsim {
namespace {

constexpr size_t kLargestShown = 8;
/// With fewer banks than this, keeping operands apart would take too much of SRAM.
constexpr int64_t kFewestBanks = 8;

/// Groups the buffers that some vertex uses together, and that therefore lie on the same tiles.
std::vector<std::vector<BufferId>> families_of(const Draft& draft) {
  std::vector<int32_t> parent(draft.buffers.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int32_t member) {
    while (parent[member] != member) member = parent[member] = parent[parent[member]];
    return member;
  };
  for (const draft::Step& step : draft.steps) {
    const auto* compute = std::get_if<draft::Compute>(&step.action);
    if (!compute) continue;
    for_each_buffer(step, [&](BufferId buffer, bool) {
      parent[root(buffer.value)] = root(compute->operands.back().value);
    });
  }
  std::vector<std::vector<BufferId>> families(parent.size());
  for (int32_t member = 0; member < std::ssize(parent); ++member)
    families[root(member)].emplace_back(member);
  std::erase_if(families, [](const auto& family) { return family.empty(); });
  return families;
}

struct Temporaries {
  std::vector<BufferId> ids;
  std::vector<Block> blocks;
  std::vector<int32_t> first_uses;
  bool streams_resident = false;  ///< A resident must be in other banks than some temporary.
};

/// One instruction cannot use a bank twice.
void keep_apart(const draft::Compute& compute, const Table<BufferId, int32_t>& block_of,
                Temporaries& temporaries) {
  const int32_t output = block_of[compute.operands.back()];
  for (const size_t k : reads_beside_stores(compute.routine->pattern.kernel)) {
    const BufferId read = compute.operands[k];
    if (output < 0 || block_of[read] < 0) {
      temporaries.streams_resident = true;
      continue;
    }
    temporaries.blocks[output].apart.push_back(block_of[read]);
    temporaries.blocks[block_of[read]].apart.push_back(output);
  }
}

Temporaries temporaries_of(const Draft& draft) {
  Temporaries temporaries;
  Table<BufferId, int32_t> block_of(draft.buffers.size(), -1);
  Interval loop = {std::ssize(draft.steps), 0};
  for (int32_t step = 0; step < std::ssize(draft.steps); ++step) {
    const auto touch = [&](BufferId id, bool) {
      const Buffer& buffer = draft.buffers[id];
      if (buffer.stored) return;
      if (block_of[id] < 0) {
        block_of[id] = static_cast<int32_t>(temporaries.ids.size());
        temporaries.ids.push_back(id);
        temporaries.first_uses.push_back(step);
        temporaries.blocks.push_back({buffer.first_tile, buffer.first_tile + buffer.width,
                                      buffer.bytes * buffer.depth, step});
      }
      temporaries.blocks[block_of[id]].last_step = step;
    };
    for_each_buffer(draft.steps[step], touch);
    if (const auto* compute = std::get_if<draft::Compute>(&draft.steps[step].action))
      keep_apart(*compute, block_of, temporaries);
    if (draft.steps[step].code.valid()) touch(draft.steps[step].code, false);
    if (is_looped(draft.steps[step].section)) loop = {std::min<int64_t>(loop.low, step), step};
  }
  for (size_t k = 0; k < temporaries.ids.size(); ++k) {
    const Buffer& buffer = draft.buffers[temporaries.ids[k]];
    if (!buffer.standing && buffer.depth == 1) continue;
    const Interval life = buffer.standing ? Interval{0, std::ssize(draft.steps) - 1} : loop;
    Block& block = temporaries.blocks[k];
    block.first_step = static_cast<int32_t>(life.low);
    block.last_step = std::max(block.last_step, static_cast<int32_t>(life.high));
  }
  return temporaries;
}

/// Plans count tiles from 0. A family with residents moves to where they fill a hollow. Leaves
/// each resident's depth below the top in its address.
std::vector<Bytes> place_residents(Draft& draft, std::vector<Bytes> taken) {
  std::vector<Block> blocks = temporaries_of(draft).blocks;
  std::erase_if(blocks, [&](const Block& block) { return block.first_tile >= std::ssize(taken); });
  std::ranges::transform(taken, live_peaks(blocks, std::ssize(taken)), taken.begin(), std::plus{});
  Skyline skyline(std::move(taken));
  std::vector<std::pair<int64_t, std::vector<BufferId>>> families;
  for (std::vector<BufferId>& family : families_of(draft)) {
    std::ranges::stable_sort(family, std::greater{},
                             [&](BufferId id) { return draft.buffers[id].width; });
    if (std::ranges::any_of(family, [&](BufferId id) { return draft.buffers[id].stored; })) {
      families.emplace_back(draft.buffers[family[0]].width, std::move(family));
    }
  }
  std::ranges::stable_sort(families, std::greater{},
                           [](const auto& family) { return family.first; });
  for (const auto& [width, family] : families) {
    const int64_t first_tile = skyline.best_place(width);
    for (const BufferId id : family) {
      Buffer& buffer = draft.buffers[id];
      buffer.first_tile = first_tile;
      if (buffer.stored)
        buffer.address =
            skyline.add(first_tile, first_tile + buffer.width, buffer.bytes) + buffer.bytes;
    }
  }
  return skyline.heights();
}

/// Small ops all start at tile 0, whose SRAM a very long graph of them fills with descriptors.
/// Gives each stretch of such ops a part of the chip of its own.
void spread_small_ops(Draft& draft, int64_t tiles) {
  constexpr int64_t kParts = 4;
  const int64_t part = tiles / (2 * kParts) * 2;
  std::vector<std::vector<BufferId>> families = families_of(draft);
  std::erase_if(families, [&](const std::vector<BufferId>& family) {
    return std::ranges::any_of(family, [&](BufferId id) {
      const Buffer& buffer = draft.buffers[id];
      return buffer.stored || buffer.first_tile != 0 || buffer.width == 0 || buffer.width > part;
    });
  });
  for (int64_t k = 0; k < std::ssize(families); ++k) {
    for (const BufferId id : families[k])
      draft.buffers[id].first_tile = k * kParts / std::ssize(families) * part;
  }
}

/// Steps that differ only in their addresses share their code.
std::vector<Bytes> code_bytes(const Draft& draft, const std::vector<const draft::Step*>& steps,
                              const Machine& machine) {
  std::vector<Bytes> bytes(machine.tiles);
  std::set<std::pair<const void*, int64_t>> counted;
  const auto add_once = [&](const std::vector<Bytes>& code, BufferId buffer) {
    const int64_t first = draft.buffers[buffer].first_tile;
    if (!counted.emplace(&code, first).second) return;
    for (size_t tile = 0; tile < code.size(); ++tile) bytes[first + tile] += code[tile];
  };
  std::map<std::string, std::vector<char>> kernels;
  std::set<std::pair<const Routine*, std::vector<BufferId>>> calls;
  for (const draft::Step* step : steps) {
    if (const auto* exchange = std::get_if<draft::Exchange>(&step->action)) {
      for (const auto& [route, source, destination] : exchange->moves) {
        add_once(route->sender_code, source);
        add_once(route->receiver_code, destination);
      }
    } else if (const auto* compute = std::get_if<draft::Compute>(&step->action)) {
      // The rounds of an all-reduce repeat one call on the same buffers.
      if (!calls.emplace(compute->routine, compute->operands).second) continue;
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

/// Sizes the buffers of the code that phases load. Returns the resident code of each tile.
std::vector<Bytes> size_code(Draft& draft, const Machine& machine, int64_t compute_tiles) {
  std::map<BufferId, std::vector<const draft::Step*>> steps;
  for (const draft::Step& step : draft.steps) steps[step.code].push_back(&step);
  for (BufferId id(0); draft.buffers.contains(id); ++id.value) {
    Buffer& buffer = draft.buffers[id];
    if (buffer.width > 0) continue;
    const Bytes most = std::ranges::max(code_bytes(draft, steps[id], machine));
    buffer.bytes = round_up(std::max<Bytes>(most, 1), machine.tile.vector_bytes);
    buffer.width = compute_tiles;
  }
  return code_bytes(draft, steps[BufferId()], machine);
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
                    buffer.bytes * buffer.depth});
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

}  // namespace

AddressMap assign_addresses(Draft& draft, const Graph& graph, Machine machine) {
  const int64_t compute_tiles = machine.tiles;
  machine.tiles += graph.duty.io_tiles;
  // Code moves with its family, so before they move this is a first guess.
  std::vector<const draft::Step*> steps;
  for (const draft::Step& step : draft.steps) {
    if (!step.code.valid()) steps.push_back(&step);
  }
  std::vector<Bytes> code = code_bytes(draft, steps, machine);
  if (code[0] - code[compute_tiles / 2] > machine.tile.sram_bytes / 4) {
    spread_small_ops(draft, compute_tiles);
    code = code_bytes(draft, steps, machine);
  }
  code.resize(compute_tiles);
  std::vector<Bytes> resident = place_residents(draft, std::move(code));
  resident.resize(machine.tiles);
  code = size_code(draft, machine, compute_tiles);
  const Temporaries temporaries = temporaries_of(draft);
  const Bytes bank = machine.tile.sram_bytes >= kFewestBanks * machine.tile.bank_bytes
                         ? machine.tile.bank_bytes
                         : 1;
  const std::vector<Address> addresses = allocate(temporaries.blocks, bank);

  AddressMap map{{heights(temporaries.blocks, addresses, machine.tiles), std::move(code)}};
  MemoryUse& use = map.use;
  Address top = 0;
  const std::vector<Bytes> unpadded =
      heights(temporaries.blocks, allocate(temporaries.blocks), machine.tiles);
  Bytes unpadded_peak = 0;
  for (int64_t tile = 0; tile < machine.tiles; ++tile) {
    Bytes& bytes = use.tile_bytes[tile];
    const Bytes below_residents =
        temporaries.streams_resident && resident[tile] > 0 ? round_up(bytes, bank) : bytes;
    top = std::max(top, below_residents + resident[tile]);
    bytes = std::max(below_residents, bytes + use.code_bytes[tile]) + resident[tile];
    unpadded_peak = std::max(unpadded_peak, unpadded[tile] + use.code_bytes[tile] + resident[tile]);
  }
  use.fullest_tile = std::ranges::max_element(use.tile_bytes) - use.tile_bytes.begin();

  use.bank_padding_bytes = std::max<Bytes>(0, use.peak() - unpadded_peak);

  std::vector<Bytes> weights(machine.tiles);
  for (Buffer& buffer : draft.buffers) {
    if (!buffer.stored) continue;
    buffer.address = top - buffer.address;
    for (int64_t tile = 0; tile < buffer.width; ++tile)
      weights[buffer.first_tile + tile] += buffer.bytes;
  }
  map.fresh.resize(draft.steps.size());
  for (size_t k = 0; k < addresses.size(); ++k) {
    draft.buffers[temporaries.ids[k]].address = addresses[k];
    if (!draft.buffers[temporaries.ids[k]].standing)
      map.fresh[temporaries.first_uses[k]].push_back(temporaries.ids[k]);
  }

  const std::vector<Bytes> peaks = live_peaks(temporaries.blocks, machine.tiles);
  for (int64_t tile = 0; tile < machine.tiles; ++tile) {
    use.live_bytes = std::max(use.live_bytes, peaks[tile] + weights[tile] + use.code_bytes[tile]);
  }
  use.resident_bytes = weights[use.fullest_tile];
  const std::vector<Bytes> live = live_over_time(temporaries.blocks, use.fullest_tile,
                                                 static_cast<int32_t>(draft.steps.size()));
  for (const Bytes bytes : live)
    use.timeline.push_back({{}, bytes + use.resident_bytes + use.code_bytes[use.fullest_tile]});
  const auto peak_step = static_cast<int32_t>(std::ranges::max_element(live) - live.begin());
  use.largest = largest_at(draft, graph, temporaries, use.fullest_tile, peak_step);
  return map;
}

}  // namespace quiltsim
