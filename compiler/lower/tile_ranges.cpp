#include "compiler/lower/tile_ranges.h"

#include <algorithm>
#include <numeric>

#include "compiler/lower/code_size.h"
#include "compiler/lower/temporaries.h"

namespace quiltsim {
namespace {

/// Groups the buffers that some vertex uses together, and that therefore lie on the same tiles.
std::vector<std::vector<BufferId>> clusters_of(const Draft& draft) {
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
  std::vector<std::vector<BufferId>> clusters(parent.size());
  for (int32_t member = 0; member < std::ssize(parent); ++member)
    clusters[root(member)].emplace_back(member);
  std::erase_if(clusters, [](const auto& cluster) { return cluster.empty(); });
  return clusters;
}

/// Plans count tiles from 0. A cluster with residents moves to where they fill a hollow.
ResidentStack stack_residents(Draft& draft, std::vector<Bytes> taken) {
  ResidentStack stack{.depths = Table<BufferId, Bytes>(draft.buffers.size())};
  std::vector<Block> blocks = temporaries_of(draft).blocks;
  std::erase_if(blocks, [&](const Block& block) { return block.first_tile >= std::ssize(taken); });
  std::ranges::transform(taken, live_peaks(blocks, std::ssize(taken)), taken.begin(), std::plus{});
  Skyline skyline(std::move(taken));
  std::vector<std::pair<int64_t, std::vector<BufferId>>> clusters;
  for (std::vector<BufferId>& cluster : clusters_of(draft)) {
    std::ranges::stable_sort(cluster, std::greater{},
                             [&](BufferId id) { return draft.buffers[id].width; });
    if (std::ranges::any_of(cluster, [&](BufferId id) { return draft.buffers[id].stored; })) {
      clusters.emplace_back(draft.buffers[cluster[0]].width, std::move(cluster));
    }
  }
  std::ranges::stable_sort(clusters, std::greater{},
                           [](const auto& cluster) { return cluster.first; });
  for (const auto& [width, cluster] : clusters) {
    const int64_t first_tile = skyline.best_place(width);
    for (const BufferId id : cluster) {
      Buffer& buffer = draft.buffers[id];
      buffer.first_tile = first_tile;
      if (buffer.stored)
        stack.depths[id] =
            skyline.add(first_tile, first_tile + buffer.width, buffer.bytes) + buffer.bytes;
    }
  }
  stack.heights = skyline.heights();
  return stack;
}

/// Small ops all start at tile 0, whose SRAM a very long graph of them fills with descriptors.
/// Gives each stretch of such ops a part of the chip of its own.
void spread_small_ops(Draft& draft, int64_t tiles) {
  constexpr int64_t kParts = 4;
  const int64_t part = tiles / (2 * kParts) * 2;
  std::vector<std::vector<BufferId>> clusters = clusters_of(draft);
  std::erase_if(clusters, [&](const std::vector<BufferId>& cluster) {
    return std::ranges::any_of(cluster, [&](BufferId id) {
      const Buffer& buffer = draft.buffers[id];
      return buffer.stored || buffer.first_tile != 0 || buffer.width == 0 || buffer.width > part;
    });
  });
  for (int64_t k = 0; k < std::ssize(clusters); ++k) {
    for (const BufferId id : clusters[k])
      draft.buffers[id].first_tile = k * kParts / std::ssize(clusters) * part;
  }
}

}  // namespace

ResidentStack choose_tile_ranges(Draft& draft, const Machine& machine, int64_t compute_tiles) {
  // Code moves with its cluster, so before they move this is a first guess.
  std::vector<Bytes> code = code_bytes(draft, {}, machine);
  if (code[0] - code[compute_tiles / 2] > machine.tile.sram_bytes / 4) {
    spread_small_ops(draft, compute_tiles);
    code = code_bytes(draft, {}, machine);
  }
  code.resize(compute_tiles);
  ResidentStack stack = stack_residents(draft, std::move(code));
  stack.heights.resize(machine.tiles);
  return stack;
}

}  // namespace quiltsim
