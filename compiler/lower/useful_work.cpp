#include "compiler/lower/useful_work.h"

#include <algorithm>

#include "compiler/graph/editing.h"
#include "vertices/lanes.h"

namespace quiltsim {

double useful_flops(const Problem& problem) {
  return problem.is_product() ? 2 * useful_points(problem.compute) : 0;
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
