#include "compiler/lower/useful_work.h"

#include <algorithm>

#include "compiler/graph/editing.h"
#include "vertices/lanes.h"
#include "vertices/vertices.h"

namespace quiltsim {

double useful_flops(const Problem& problem) {
  return problem.is_product() ? 2 * useful_points(problem.compute) : 0;
}

std::string unit_of(const Problem& problem, const Kernel& kernel, const Machine& machine) {
  const std::string_view left = name_of(problem.inputs[0].type);
  const std::string_view right = name_of(problem.inputs[1].type);
  const std::string types = left == right ? std::string(left) : fmt::format("{} x {}", left, right);
  if (!uses_matrix_unit(kernel)) return fmt::format("{} on the {} unit", types, kernel.family);
  return fmt::format("{} in matrix mode {}", types, machine.matrix_mode(*kernel.types)->name);
}

double peak_flops_per_cycle(const Problem& problem, const Machine& machine) {
  const ProductTypes types = problem.product_types();
  auto products = static_cast<double>(vector_lanes(types.operands, machine));
  if (const MatrixMode* mode = machine.matrix_mode(types)) {
    products = std::max(products, mode->products_per_cycle());
  }
  if (const auto& narrow = machine.tile.narrow; holds(DType::F16, types.operands)) {
    products = std::max(products, static_cast<double>(narrow.groups * narrow.window) /
                                      static_cast<double>(narrow.cycles_for(types)));
  }
  return 2 * products * static_cast<double>(machine.tiles);
}

}  // namespace quiltsim
