#include "compiler/memory/allocate.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/memory/occupancy.h"

namespace quiltsim {
namespace {

/// An order that interleaves long lives scatters what is occupied, and takes quadratic time. It is
/// given up once it has looked at this many ranges.
constexpr int64_t kFreeRanges = 4'000'000;
constexpr int64_t kRangesPerBlock = 64;

/// The greatest of each run of `width` values. Cut into stretches of that width, a run is the end
/// of one stretch and the start of the next.
std::vector<Bytes> window_maxima(const std::vector<Bytes>& values, int64_t width) {
  std::vector<Bytes> maxima(values.size());
  const auto greater = [](Bytes one, Bytes other) { return std::max(one, other); };
  for (int64_t first = 0; first < std::ssize(values); first += width) {
    const int64_t end = std::min(first + width, std::ssize(values));
    std::partial_sum(values.rend() - end, values.rend() - first, maxima.rend() - end, greater);
    Bytes start = values[first];
    for (int64_t k = first; first > 0 && k < end; ++k) {
      start = std::max(start, values[k]);
      maxima[k + 1 - width] = std::max(maxima[k + 1 - width], start);
    }
  }
  maxima.resize(values.size() + 1 - width);
  return maxima;
}

}  // namespace

std::vector<Address> first_fit(std::span<const Block> blocks, const std::vector<size_t>& order,
                               Bytes bank_bytes, int64_t most_ranges) {
  std::vector<Address> addresses(blocks.size());
  std::vector<bool> placed(blocks.size());
  Occupancy occupancy(blocks);
  std::vector<Occupancy::Range> taken;
  for (const size_t k : order) {
    const Block& block = blocks[k];
    taken.clear();
    occupancy.find(block, taken);
    most_ranges -= std::ssize(taken);
    if (most_ranges < 0) return {};
    for (const size_t other : block.apart) {
      if (!placed[other]) continue;
      taken.emplace_back(addresses[other] / bank_bytes * bank_bytes,
                         round_up(addresses[other] + blocks[other].bytes, bank_bytes));
    }
    std::sort(taken.begin(), taken.end());
    for (const auto& [begin, end] : taken) {
      if (begin >= addresses[k] + block.bytes) break;
      addresses[k] = std::max(addresses[k], end);
    }
    occupancy.add(block, addresses[k]);
    placed[k] = true;
  }
  return addresses;
}

std::vector<Address> allocate(std::span<const Block> blocks, Bytes bank_bytes) {
  if (blocks.empty()) return {};
  // No one order wins on every graph: inference has few large blocks, and training nests its many.
  const auto length = [](const Block& block) {
    return int64_t{block.last_step - block.first_step + 1};
  };
  const std::array<std::function<std::pair<int64_t, int64_t>(const Block&)>, 4> priorities = {
      [&](const Block& block) { return std::pair(block.bytes, length(block)); },
      [&](const Block& block) { return std::pair(length(block), block.bytes); },
      [&](const Block& block) { return std::pair(block.bytes * length(block), block.bytes); },
      [&](const Block& block) {
        return std::pair(block.bytes * std::min<int64_t>(length(block), 8), length(block));
      },
  };
  // Longest first stacks nested lives without gaps, so that order is quick enough to finish always.
  constexpr size_t kByLength = 1;
  std::array<std::pair<Bytes, std::vector<Address>>, priorities.size()> results;
  tbb::parallel_for(size_t{0}, priorities.size(), [&](size_t attempt) {
    std::vector<std::pair<int64_t, int64_t>> keys(blocks.size());
    std::ranges::transform(blocks, keys.begin(), priorities[attempt]);
    std::vector<size_t> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](size_t k) { return keys[k]; });
    auto& [top, addresses] = results[attempt];
    addresses = first_fit(
        blocks, order, bank_bytes,
        attempt == kByLength ? INT64_MAX : kFreeRanges + kRangesPerBlock * std::ssize(blocks));
    if (addresses.empty()) top = INT64_MAX;
    for (size_t k = 0; k < addresses.size(); ++k)
      top = std::max(top, addresses[k] + blocks[k].bytes);
  });
  return std::ranges::min(results).second;
}

std::vector<Bytes> heights(std::span<const Block> blocks, std::span<const Address> addresses,
                           int64_t tiles) {
  std::vector<Bytes> result(tiles);
  for (size_t k = 0; k < blocks.size(); ++k) {
    const Bytes top = addresses[k] + blocks[k].bytes;
    for (int64_t tile = blocks[k].first_tile; tile < blocks[k].end_tile; ++tile)
      result[tile] = std::max(result[tile], top);
  }
  return result;
}

std::vector<Bytes> live_peaks(std::span<const Block> blocks, int64_t tiles) {
  // Between two ends of blocks' ranges, all tiles are alike.
  std::vector<int64_t> edges = {0, tiles};
  int32_t steps = 0;
  for (const Block& block : blocks) {
    edges.insert(edges.end(), {block.first_tile, block.end_tile});
    steps = std::max(steps, block.last_step + 1);
  }
  std::ranges::sort(edges);
  edges.erase(std::ranges::unique(edges).begin(), edges.end());
  std::vector<Bytes> peaks(tiles);
  for (size_t k = 0; steps > 0 && k + 1 < edges.size(); ++k) {
    std::fill(peaks.begin() + edges[k], peaks.begin() + edges[k + 1],
              std::ranges::max(live_over_time(blocks, edges[k], steps)));
  }
  return peaks;
}

std::vector<Bytes> live_over_time(std::span<const Block> blocks, int64_t tile, int32_t steps) {
  std::vector<Bytes> live(steps + 1);
  for (const Block& block : blocks) {
    if (tile < block.first_tile || tile >= block.end_tile) continue;
    live[block.first_step] += block.bytes;
    live[block.last_step + 1] -= block.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  live.pop_back();
  return live;
}

int64_t Skyline::best_place(int64_t width) const {
  const std::vector<Bytes> floors = window_maxima(heights_, width);
  const std::vector<Bytes> others = window_maxima(other_, width);
  size_t best = 0;
  for (size_t first = 2; first < floors.size(); first += 2) {
    if (floors[first] + others[first] < floors[best] + others[best]) best = first;
  }
  return static_cast<int64_t>(best);
}

Bytes Skyline::add(int64_t first_tile, int64_t end_tile, Bytes bytes) {
  const std::span range(heights_.begin() + first_tile, heights_.begin() + end_tile);
  const Bytes floor = std::ranges::max(range);
  std::ranges::fill(range, floor + bytes);
  return floor;
}

}  // namespace quiltsim
