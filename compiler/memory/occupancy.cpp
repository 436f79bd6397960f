#include "compiler/memory/occupancy.h"

#include <algorithm>
#include <bit>

namespace quiltsim {
namespace {

void merge_into(std::vector<Occupancy::Range>& ranges, Occupancy::Range range) {
  const auto first = std::ranges::lower_bound(ranges, range.first, {}, &Occupancy::Range::second);
  auto last = first;
  for (; last != ranges.end() && last->first <= range.second; ++last)
    range = {std::min(range.first, last->first), std::max(range.second, last->second)};
  ranges.insert(ranges.erase(first, last), range);
}

}  // namespace

Occupancy::Occupancy(std::span<const Block> blocks) {
  for (const Block& block : blocks) {
    first_tiles_.push_back(block.first_tile);
    steps_.high = std::max<int64_t>(steps_.high, block.last_step);
  }
  std::ranges::sort(first_tiles_);
  first_tiles_.erase(std::ranges::unique(first_tiles_).begin(), first_tiles_.end());
  nodes_.resize(2 * std::bit_ceil(static_cast<size_t>(steps_.size())));
}

Interval Occupancy::tiles_of(const Block& block) const {
  const auto place = [&](int64_t tile) {
    return std::ranges::lower_bound(first_tiles_, tile) - first_tiles_.begin();
  };
  return {place(block.first_tile), place(block.end_tile) - 1};
}

template <typename Visit>
void Occupancy::descend(const Block& block, size_t node, Interval steps, const Visit& visit) {
  if (steps.high < block.first_step || block.last_step < steps.low) return;
  const bool whole = block.first_step <= steps.low && steps.high <= block.last_step;
  visit(node, whole);
  if (whole) return;
  const int64_t middle = (steps.low + steps.high) / 2;
  descend(block, 2 * node, {steps.low, middle}, visit);
  descend(block, 2 * node + 1, {middle + 1, steps.high}, visit);
}

void Occupancy::add(const Block& block, Address address) {
  const Interval tiles = tiles_of(block);
  const auto add_to = [&](std::vector<Held>& all) {
    const auto found = std::ranges::find(all, tiles, &Held::tiles);
    Held& held = found == all.end() ? all.emplace_back(Held{tiles}) : *found;
    merge_into(held.ranges, {address, address + block.bytes});
  };
  descend(block, 1, steps_, [&](size_t node, bool whole) {
    add_to(nodes_[node].sometime);
    if (whole) add_to(nodes_[node].throughout);
  });
}

void Occupancy::find(const Block& block, std::vector<Range>& ranges) const {
  const Interval tiles = tiles_of(block);
  descend(block, 1, steps_, [&](size_t node, bool whole) {
    for (const Held& held : whole ? nodes_[node].sometime : nodes_[node].throughout) {
      if (held.tiles.low <= tiles.high && tiles.low <= held.tiles.high)
        ranges.insert(ranges.end(), held.ranges.begin(), held.ranges.end());
    }
  });
}

}  // namespace quiltsim
