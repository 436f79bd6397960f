#include "compiler/lower/split.h"

#include <algorithm>
#include <bit>

namespace quiltsim {
namespace {

using Names = std::vector<std::string>;

/// Appends the last `count` of an image's directions.
void add_directions(Names& names, std::string_view prefix, int count) {
  constexpr std::array kDirections = {"planes", "rows", "columns"};
  for (const char* direction : std::span(kDirections).last(count)) {
    names.push_back(fmt::format("{}{}", prefix, direction));
  }
}

/// The names of the axes that the front end gave a node. Empty if they are not certain: a gradient
/// has its axes in another order, and without those of one point.
Names node_axes(const Problem& problem, const Row& row) {
  const int summed = std::popcount((problem.compute.reduced & AxisSet::first(problem.rank)).bits);
  const int kept = problem.rank - summed;
  const bool forward = row.pass == Pass::Forward || row.pass == Pass::Recompute;
  if (!forward || !(problem.compute.reduced & AxisSet::first(kept)).empty()) return {};
  const auto is_image = [](int directions) { return directions >= 1 && directions <= 3; };
  Names names;
  if (problem.is_product() && row.kind == "Conv" && is_image(summed - 1) && kept > summed) {
    names = {"batch", "output channels"};
    if (kept == summed + 2) names.insert(names.begin() + 1, "groups");
    add_directions(names, "", summed - 1);
    names.emplace_back("input channels");
    add_directions(names, "kernel ", summed - 1);
  } else if ((row.kind == "MaxPool" || row.kind == "AveragePool") && is_image(summed)) {
    names = {"batch", "channels"};
    add_directions(names, "", summed);
    add_directions(names, "window ", summed);
  } else if (problem.is_product() && (row.kind == "MatMul" || row.kind == "Gemm") && summed == 1) {
    for (int axis = 0; axis < kept - 2; ++axis) {
      names.push_back(kept == 3 ? "batch" : fmt::format("batch axis {}", axis));
    }
    names.insert(names.end(), {"rows", "columns", "depth"});
  }
  return std::ssize(names) == problem.rank ? names : Names();
}

/// A step that finishes a product's result has the axes that the product kept.
Names inherited_axes(const Problem& problem, const Split& earlier) {
  Names names;
  for (const SplitAxis& axis : earlier.axes) {
    if (axis.summed) break;
    const auto k = static_cast<int>(names.size());
    if (k == problem.rank || axis.extent != problem.compute.extents[k]) return {};
    names.push_back(axis.name);
  }
  return names;
}

std::string plain_name(const Problem& problem, int axis) {
  if (axis >= problem.rank) return "partial results";
  if (!problem.compute.reduced.has(axis)) return fmt::format("result axis {}", axis);
  if (std::holds_alternative<op::Gather>(problem.compute.body)) return "table rows";
  return fmt::format("reduced axis {}", axis);
}

}  // namespace

Split split_of(const Plan& plan, const Row& row) {
  const Problem& problem = *plan.problem;
  const Grid& grid = plan.grid();
  const Slab& slab = plan.weighing.slab;
  Names names = node_axes(problem, row);
  if (names.empty() && !problem.is_product() && !row.splits.empty()) {
    names = inherited_axes(problem, row.splits.back());
  }
  Split split = {fmt::format("{}", plan.form().kernel.family), grid.cell_count(grid.all())};
  for (int axis = 0; axis < grid.axes; ++axis) {
    split.axes.push_back({axis < std::ssize(names) ? names[axis] : plain_name(problem, axis),
                          grid.extents[axis], grid.chunks[axis], axis == slab.axis ? slab.size : 0,
                          problem.compute.reduced.has(axis)});
  }
  return split;
}

}  // namespace quiltsim
