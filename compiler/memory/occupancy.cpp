#include "compiler/memory/occupancy.h"

#include <algorithm>
#include <bit>
#include <set>

namespace quiltsim {
namespace {

void merge_into(std::pmr::vector<Occupancy::Range>& ranges, Occupancy::Range range) {
  const auto first = std::ranges::lower_bound(ranges, range.first, {}, &Occupancy::Range::second);
  auto last = first;
  for (; last != ranges.end() && last->first <= range.second; ++last)
    range = {std::min(range.first, last->first), std::max(range.second, last->second)};
  ranges.insert(ranges.erase(first, last), range);
}

}  // namespace

template <typename Visit>
void Occupancy::for_each_filled(const Block& block, const Visit& visit) const {
  for (size_t first = leaves_ + block.first_step, end = leaves_ + block.last_step + 1; first < end;
       first /= 2, end /= 2) {
    if (first % 2 == 1) visit(first++);
    if (end % 2 == 1) visit(--end);
  }
}

template <typename Visit>
void Occupancy::for_each_above(const Block& block, const Visit& visit) const {
  const size_t first = leaves_ + block.first_step, last = leaves_ + block.last_step;
  for (int level = 1; first >> level > 0; ++level) {
    const auto offer = [&](size_t node) {
      if (slots_[node] >= 0 && (node << level < first || (node + 1) << level > last + 1))
        visit(node);
    };
    offer(first >> level);
    if (last >> level != first >> level) offer(last >> level);
  }
}

Occupancy::Occupancy(std::span<const Block> blocks) {
  std::set<int64_t> first_tiles;
  for (const Block& block : blocks) {
    first_tiles.insert(block.first_tile);
    leaves_ = std::max(leaves_, std::bit_ceil(static_cast<size_t>(block.last_step) + 1));
  }
  first_tiles_.assign(first_tiles.begin(), first_tiles.end());
  slots_.resize(2 * leaves_, -1);
  int32_t count = 0;
  for (const Block& block : blocks) {
    for_each_filled(block, [&](size_t node) {
      if (slots_[node] < 0) slots_[node] = count++;
    });
  }
  nodes_.reserve(count);
  for (int32_t k = 0; k < count; ++k) nodes_.push_back({Ranges(&arena_), Ranges(&arena_)});
}

Interval Occupancy::tiles_of(const Block& block) const {
  const auto place = [&](int64_t tile) {
    return std::ranges::lower_bound(first_tiles_, tile) - first_tiles_.begin();
  };
  return {place(block.first_tile), place(block.end_tile) - 1};
}

void Occupancy::add(const Block& block, Address address) {
  const Interval tiles = tiles_of(block);
  const auto add_to = [&](Ranges& all) {
    const auto found = std::ranges::find(all, tiles, &Held::tiles);
    Held& held = found == all.end()
                     ? all.emplace_back(Held{tiles, std::pmr::vector<Range>(&arena_)})
                     : *found;
    merge_into(held.ranges, {address, address + block.bytes});
  };
  for_each_filled(block, [&](size_t node) { add_to(nodes_[slots_[node]].throughout); });
  for_each_above(block, [&](size_t node) { add_to(nodes_[slots_[node]].partly); });
}

void Occupancy::find(const Block& block, std::vector<Range>& ranges) const {
  const Interval tiles = tiles_of(block);
  const auto take = [&](const Ranges& all) {
    for (const Held& held : all) {
      if (held.tiles.low <= tiles.high && tiles.low <= held.tiles.high)
        ranges.insert(ranges.end(), held.ranges.begin(), held.ranges.end());
    }
  };
  for_each_filled(block, [&](size_t node) {
    take(nodes_[slots_[node]].throughout);
    take(nodes_[slots_[node]].partly);
  });
  for_each_above(block, [&](size_t node) { take(nodes_[slots_[node]].throughout); });
}

}  // namespace quiltsim
