#include "compiler/memory/allocate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

namespace quiltsim {
namespace {

constexpr int64_t kTiles = 6;
constexpr int32_t kSteps = 12;

std::vector<Block> random_blocks(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Block> blocks(random() % 40);
  for (Block& block : blocks) {
    block.first_tile = static_cast<int64_t>(random() % kTiles);
    block.end_tile =
        block.first_tile + 1 + static_cast<int64_t>(random() % (kTiles - block.first_tile));
    block.bytes = 8 * static_cast<Bytes>(1 + random() % 20);
    block.first_step = static_cast<int32_t>(random() % kSteps);
    block.last_step =
        block.first_step + static_cast<int32_t>(random() % (kSteps - block.first_step));
  }
  return blocks;
}

bool is_live(const Block& block, int64_t tile, int32_t step) {
  return tile >= block.first_tile && tile < block.end_tile && step >= block.first_step &&
         step <= block.last_step;
}

TEST(Allocator, NeverOverlapsLiveBlocksAndReportsWhatEachTileHolds) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::vector<Block> blocks = random_blocks(seed);
    const std::vector<Address> addresses = allocate(blocks);
    std::vector<Bytes> tops(kTiles), peaks(kTiles);
    for (int64_t tile = 0; tile < kTiles; ++tile) {
      std::vector<Bytes> live(kSteps);
      for (int32_t step = 0; step < kSteps; ++step) {
        std::map<Address, Bytes> held;
        for (size_t k = 0; k < blocks.size(); ++k) {
          if (!is_live(blocks[k], tile, step)) continue;
          ASSERT_TRUE(held.emplace(addresses[k], blocks[k].bytes).second) << seed;
        }
        Address end = 0;
        for (const auto& [address, bytes] : held) {
          ASSERT_GE(address, end) << seed;
          end = address + bytes;
          live[step] += bytes;
        }
        tops[tile] = std::max(tops[tile], end);
      }
      peaks[tile] = std::ranges::max(live);
      EXPECT_EQ(live_over_time(blocks, tile, kSteps), live) << seed;
    }
    EXPECT_EQ(heights(blocks, addresses, kTiles), tops) << seed;
    EXPECT_EQ(live_peaks(blocks, kTiles), peaks) << seed;
  }
}

TEST(Allocator, TakesTheLowestAddressThatIsFree) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::vector<Block> blocks = random_blocks(seed);
    std::vector<Address> lowest;
    for (const Block& block : blocks) {
      Address address = 0;
      for (size_t k = 0; k < lowest.size();) {
        const Block& other = blocks[k];
        const bool clash = is_live(other, std::max(block.first_tile, other.first_tile),
                                   std::max(block.first_step, other.first_step)) &&
                           other.first_tile < block.end_tile &&
                           other.first_step <= block.last_step &&
                           address < lowest[k] + other.bytes && lowest[k] < address + block.bytes;
        address += clash ? 8 : 0;
        k = clash ? 0 : k + 1;
      }
      lowest.push_back(address);
    }
    std::vector<size_t> order(blocks.size());
    std::iota(order.begin(), order.end(), 0);
    EXPECT_EQ(first_fit(blocks, order, 1), lowest) << seed;
  }
}

TEST(Allocator, GivesUpAnOrderThatLooksAtTooManyRanges) {
  const Block blocks[] = {{0, 2, 64, 0, 1}, {0, 2, 64, 0, 1}, {0, 2, 64, 0, 1}};
  EXPECT_EQ(first_fit(blocks, {0, 1, 2}, 1, 2), (std::vector<Address>{0, 64, 128}));
  EXPECT_TRUE(first_fit(blocks, {0, 1, 2}, 1, 1).empty());
}

TEST(Allocator, ReusesMemoryAcrossStepsAndTiles) {
  const Block blocks[] = {{0, 2, 64, 0, 1}, {0, 2, 64, 2, 3}, {2, 4, 64, 0, 3}};
  EXPECT_EQ(allocate(blocks), (std::vector<Address>{0, 0, 0}));
}

TEST(Skyline, FindsThePlaceThatTryingEachDoes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Bytes> taken(1 + random() % 30);
    for (Bytes& bytes : taken) bytes = static_cast<Bytes>(random() % 50);
    const auto width = static_cast<int64_t>(1 + random() % taken.size());
    const auto top = [&](int64_t first) {
      return std::ranges::max(std::span(taken).subspan(first, width));
    };
    int64_t best = 0;
    for (int64_t first = 0; first + width <= std::ssize(taken); first += 2)
      best = top(first) < top(best) ? first : best;
    EXPECT_EQ(Skyline(taken).best_place(width), best) << trial;
  }
}

TEST(Skyline, PutsABlockOnTheEmptiestTiles) {
  Skyline skyline({50, 50, 0, 0, 20, 20});
  EXPECT_EQ(skyline.best_place(2), 2);
  EXPECT_EQ(skyline.add(2, 4, 40), 0);
  EXPECT_EQ(skyline.best_place(2), 4);
  EXPECT_EQ(skyline.add(3, 5, 8), 40);
}

}  // namespace
}  // namespace quiltsim
