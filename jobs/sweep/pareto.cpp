#include "jobs/sweep/pareto.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace quiltsim {
namespace {

template <typename Item, typename Key>
std::vector<size_t> order_by(const std::vector<Item>& items, Key key) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t k) { return key(items[k]); });
  return order;
}

}  // namespace

std::vector<bool> pareto_front(const std::vector<Costs>& items) {
  // In sorted order only an earlier item can beat a later one. `stairs` holds the least area of the
  // earlier ones, for each energy: the areas fall as the energies rise.
  std::vector<bool> on_front(items.size());
  std::map<double, double> stairs;
  const Costs* last_kept = nullptr;
  for (const size_t k : order_by(items, std::identity())) {
    const auto [time, energy, area] = items[k];
    auto above = stairs.upper_bound(energy);
    const bool covered = above != stairs.begin() && std::prev(above)->second <= area;
    if (covered && items[k] != *last_kept) continue;
    on_front[k] = true;
    last_kept = &items[k];
    while (above != stairs.end() && above->second >= area) above = stairs.erase(above);
    stairs[energy] = area;
  }
  return on_front;
}

std::vector<bool> promising(const std::vector<Estimate>& items, double margin) {
  std::vector<bool> chosen(items.size());
  double best = INFINITY;
  const auto key = [](const Estimate& item) { return std::pair(item.area, item.time); };
  for (const size_t k : order_by(items, key)) {
    best = std::min(best, items[k].time);
    chosen[k] = items[k].time <= (1 + margin) * best;
  }
  return chosen;
}

}  // namespace quiltsim
