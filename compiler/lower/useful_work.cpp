#include "compiler/lower/useful_work.h"

#include <algorithm>

#include "vertices/lanes.h"

namespace quiltsim {
namespace {

/// The share of points at which a guard holds. Its longest axis is counted in closed form.
double share_holding(const Guard& guard, const Shape& extents) {
  const auto& terms = guard.index.terms;
  if (terms.empty() || terms.back().variable >= kMaxRank) return 1;
  const auto [longest, coefficient] =
      std::ranges::max(terms, {}, [&](const Term& term) { return extents[term.variable]; });
  Shape others(extents.size(), 1);
  for (const Term& term : terms)
    others[term.variable] = term.variable == longest ? 1 : extents[term.variable];
  double holding = 0;
  Shape point(extents.size());
  do {
    const int64_t base =
        coefficient > 0 ? guard.index.at(point) : guard.size - 1 - guard.index.at(point);
    const int64_t first = std::max<int64_t>(0, ceil_div(-base, std::abs(coefficient)));
    const int64_t end =
        std::min(extents[longest], ceil_div(guard.size - base, std::abs(coefficient)));
    holding += static_cast<double>(std::max<int64_t>(0, end - first));
  } while (advance(point, others));
  return holding / static_cast<double>(extents[longest] * element_count(others));
}

}  // namespace

double useful_flops(const Problem& problem) {
  if (!std::holds_alternative<op::Product>(problem.compute.body)) return 0;
  double flops = 2;
  for (const int64_t extent : problem.compute.extents) flops *= static_cast<double>(extent);
  for (const Access& read : problem.compute.reads) {
    for (const Guard& guard : read.guards) flops *= share_holding(guard, problem.compute.extents);
  }
  return flops;
}

double peak_flops_per_cycle(const Problem& problem, const Machine& machine) {
  const ProductTypes types = problem.product_types();
  auto products = static_cast<double>(vector_lanes(types.operands, machine));
  if (const MatrixMode* mode = machine.matrix_mode(types)) {
    products = std::max(products, mode->products_per_cycle());
  }
  if (const auto& narrow = machine.tile.narrow; types.operands == DType::F16) {
    products = std::max(products, static_cast<double>(narrow.groups * narrow.window) /
                                      static_cast<double>(narrow.cycles_for(types)));
  }
  return 2 * products * static_cast<double>(machine.tiles);
}

}  // namespace quiltsim
