#pragma once

#include <array>
#include <vector>

namespace quiltsim {

/// Time, energy and area. Less is better.
using Costs = std::array<double, 3>;

/// Marks the items that no other beats: none is as good in every cost and better in one.
std::vector<bool> pareto_front(const std::vector<Costs>& items);

struct Estimate {
  double area = 0;
  double time = 0;
};

/// Marks the items within `margin` of the least time among those of no more area.
std::vector<bool> promising(const std::vector<Estimate>& items, double margin);

}  // namespace quiltsim
