// Two elements alias if their chains of links meet. So a query carries a region down to the
// storages, and then up again.

#include <algorithm>
#include <set>

#include "compiler/alias/analysis.h"

namespace quiltsim::alias {
namespace {

void append(Region& region, const Region& more) {
  region.insert(region.end(), more.begin(), more.end());
}

Range image(const Range& range, int64_t start, int64_t step) {
  return Range::of(start + step * range.start, range.count, step * range.step);
}

}  // namespace

Region Analysis::to_source(AliasId view, const Link& link, const Region& region,
                           bool& repeats) const {
  Region result;
  for (const Box& box : region) {
    if (!link.axes) {
      append(result, alias::reshape(box, shape(view), shape(link.source)));
    } else if (const std::optional<Box> covered = intersect(box, link.domain)) {
      Box mapped(box.size());
      bool broadcasts = false;
      for (size_t k = 0; k < box.size(); ++k) {
        const auto [dim, start, step] = (*link.axes)[k];
        mapped[dim] = image((*covered)[k], start, step);
        repeats = repeats || mapped[dim].count < (*covered)[k].count;
        broadcasts = broadcasts || step == 0;
      }
      repeats = repeats || (broadcasts && meet(result, {mapped}));
      result.push_back(std::move(mapped));
    }
  }
  return result;
}

Region Analysis::to_view(AliasId view, const Link& link, const Region& region) const {
  Region result;
  for (const Box& box : region) {
    if (!link.axes) {
      append(result, alias::reshape(box, shape(link.source), shape(view)));
      continue;
    }
    Box mapped;
    for (const Range& domain : link.domain) {
      const auto [dim, start, step] = (*link.axes)[mapped.size()];
      const std::optional<Range> hit = intersect(image(domain, start, step), box[dim]);
      if (!hit) break;
      mapped.push_back(step == 0
                           ? domain
                           : Range::of((hit->start - start) / step, hit->count, hit->step / step));
    }
    if (mapped.size() == box.size()) result.push_back(std::move(mapped));
  }
  return result;
}

Analysis::Regions Analysis::descend(AliasId tensor, Region region, bool* repeats) const {
  Regions regions = {{tensor, std::move(region)}};
  bool twice = repeats == nullptr;  // Once it is set, nothing more is compared.
  // From the highest id down, every path to a tensor is walked before the tensor's own links.
  for (auto entry = regions.end(); entry != regions.begin();) {
    auto& [view, covered] = *--entry;
    coalesce(covered);
    for (const Link& link : nodes_[view].links) {
      const Region below = to_source(view, link, covered, twice);
      if (below.empty()) continue;
      twice = twice || meet(regions[link.source], below);
      append(regions[link.source], below);
    }
  }
  if (repeats) *repeats = twice;
  return regions;
}

const Region& Analysis::ascend(AliasId view, Regions& regions) const {
  Region& region = regions[view];
  for (const Link& link : nodes_[view].links) {
    const auto below = regions.find(link.source);
    if (below != regions.end()) append(region, to_view(view, link, below->second));
  }
  coalesce(region);
  return region;
}

Region Analysis::aliased_region(AliasId from, const Region& region, AliasId to) const {
  Regions regions = descend(from, region);
  std::set<AliasId> chain = {to};
  for (auto entry = chain.end(); entry != chain.begin();) {
    for (const Link& link : nodes_[*--entry].links) chain.insert(link.source);
  }
  for (const AliasId view : chain) ascend(view, regions);
  return regions[to];
}

bool Analysis::overlap(AliasId left, AliasId right) const {
  const Regions below_left = descend(left, whole(shape(left)));
  return std::ranges::any_of(descend(right, whole(shape(right))), [&](const auto& entry) {
    const auto found = below_left.find(entry.first);
    return found != below_left.end() && meet(found->second, entry.second);
  });
}

std::vector<AliasId> Analysis::aliases(AliasId tensor) const {
  Regions regions = descend(tensor, whole(shape(tensor)));
  std::vector<AliasId> found;
  // The map grows ahead of the loop, because views have higher ids than their sources.
  for (const auto& entry : regions) {
    if (ascend(entry.first, regions).empty() && entry.first != tensor) continue;
    found.push_back(entry.first);
    for (const AliasId view : nodes_[entry.first].views) regions.try_emplace(view);
  }
  return found;
}

bool Analysis::overlaps_itself(AliasId tensor) const {
  bool repeats = false;
  descend(tensor, whole(shape(tensor)), &repeats);
  return repeats;
}

}  // namespace quiltsim::alias
