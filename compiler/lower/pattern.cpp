#include "compiler/lower/pattern.h"

#include <algorithm>
#include <map>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

/// Rewrites an access to a tensor as an address in a buffer, whose dimension d begins at position
/// `starts[d]` and holds every `steps[d]`th one.
Operand address(Access access, const Layout& buffer, const Shape& starts, const Shape& steps,
                const Shape& extents) {
  simplify(access, extents);
  const Shape strides = buffer.local_strides();
  Index position;
  for (int dim = 0; dim < std::ssize(starts); ++dim) {
    Index& index = access.dims[dim];
    index.offset = (index.offset - starts[dim]) / steps[dim];
    for (Term& term : index.terms) term.coefficient /= steps[dim];
    if (dim != buffer.lane) position = position + index * strides[dim];
  }
  access.dims = {position, Index(access.dims[buffer.lane])};
  return {buffer.type, std::move(access), buffer.group, strides[buffer.lane]};
}

int lookup_axis(const Kernel& kernel) { return kernel.table_size > 0 ? kernel.depth_axis : -1; }

class PatternBuilder {
 public:
  PatternBuilder(const Plan& plan, const Slab& slab,
                 const std::vector<std::vector<Demand>>& demands)
      : plan_(plan), problem_(*plan.problem), grid_(plan.grid()), slab_(slab), demands_(demands) {
    for (size_t k = 0; k < demands.size(); ++k) {
      const Layout& source = plan.reads[k]->layout;
      buffers_.push_back(demands[k].empty()
                             ? source
                             : buffer_layout(demands[k], source.type, {source.lane, source.group}));
    }
  }

  /// Numbers the cells along an axis so that those with equal numbers run equal vertices; idle
  /// cells get -1.
  std::vector<int32_t> classes(int axis) const {
    std::vector<int32_t> numbers;
    std::map<Shape, int32_t> seen;
    for (int64_t cell = 0; cell < grid_.cells[axis]; ++cell) {
      const Interval range = cell_range(grid_, slab_, axis, cell);
      Shape key = {range.size(), feels_position(axis, range) ? range.low : -1};
      for (size_t k = 0; k < buffers_.size(); ++k) {
        const Index& lane = problem_.compute.reads[k].dims[buffers_[k].lane];
        key.push_back(floor_mod(lane.coefficient(axis) * range.low, buffers_[k].group));
      }
      numbers.push_back(range.size() <= 0 ? -1 : seen.try_emplace(key, seen.size()).first->second);
    }
    return numbers;
  }

  Vertex vertex(const PerAxis& cell) const {
    Vertex vertex{.accumulate = slab_.begin > 0};
    std::vector<Index> shifted;
    for (int axis = 0; axis < grid_.axes; ++axis) {
      const Interval range = cell_range(grid_, slab_, axis, cell[axis]);
      vertex.extents.push_back(range.size());
      shifted.push_back(Index::of(axis) + range.low);
      if (axis == lookup_axis(plan_.form().kernel)) vertex.origin = range.low;
    }
    for (size_t k = 0; k < buffers_.size(); ++k) {
      const Access& access = problem_.compute.reads[k];
      const Layout& buffer = buffers_[k];
      Shape starts(access.dims.size());
      Shape steps(access.dims.size(), 1);
      for (int dim = 0; dim < std::ssize(starts); ++dim) {
        if (!demands_[k].empty()) {
          starts[dim] =
              demands_[k][dim].at(grid_, cell).start * (dim == buffer.lane ? buffer.group : 1);
          steps[dim] = demands_[k][dim].step;
        } else if (buffer.cells(dim) > 1) {
          starts[dim] = cell[access.dims[dim].terms[0].variable] * buffer.chunks[dim];
        }
      }
      vertex.reads.push_back(
          address(substitute(access, shifted), buffer, starts, steps, vertex.extents));
    }
    for (size_t k = 0; k < plan_.writes.size(); ++k) {
      Access access{std::vector<Index>(plan_.writes[k]->partial_dims)};
      for (int axis = 0; axis < problem_.rank; ++axis) {
        const bool dropped = problem_.per_row(k) && problem_.compute.reduced.has(axis);
        access.dims.push_back(dropped ? Index{} : Index::of(axis));
      }
      const size_t rank = access.dims.size();
      vertex.writes.push_back(
          address(access, plan_.writes[k]->layout, Shape(rank), Shape(rank, 1), vertex.extents));
    }
    return vertex;
  }

 private:
  /// Whether a vertex depends on where this range lies: at an edge, or through a digit or an index.
  bool feels_position(int axis, Interval range) const {
    if (axis == lookup_axis(plan_.form().kernel)) return true;
    std::vector<Interval> box = box_of(problem_.compute.extents);
    box[axis] = range;
    return std::ranges::any_of(problem_.compute.reads, [&](const Access& access) {
      const auto in_digit = [&](const Digit& digit) { return digit.base.coefficient(axis) != 0; };
      const auto at_edge = [&](const Guard& guard) {
        if (guard.index.coefficient(axis) == 0) return false;
        const Interval values = range_of(guard.index, access.ranges(box));
        return values.low < 0 || values.high >= guard.size;
      };
      return std::ranges::any_of(access.digits, in_digit) ||
             std::ranges::any_of(access.guards, at_edge);
    });
  }

  const Plan& plan_;
  const Problem& problem_;
  const Grid& grid_;
  const Slab& slab_;
  const std::vector<std::vector<Demand>>& demands_;
  std::vector<Layout> buffers_;
};

}  // namespace

ComputePattern build_pattern(const Plan& plan, const Slab& slab,
                             const std::vector<std::vector<Demand>>& demands) {
  const Grid& grid = plan.grid();
  ComputePattern pattern{plan.form().kernel};
  pattern.kernel.row_axes = plan.weighing.row_axes;

  const PatternBuilder builder(plan, slab, demands);
  std::vector<std::vector<int32_t>> classes;
  int64_t combinations = 1;
  PerAxis weights{};
  for (int axis = 0; axis < grid.axes; ++axis) {
    classes.push_back(builder.classes(axis));
    weights[axis] = combinations;
    combinations *= std::ranges::max(classes.back()) + 1;
  }
  std::vector<int32_t> vertex_of_combination(combinations, -1);
  pattern.vertex_of_tile.assign(grid.cell_count(grid.all()), -1);
  PerAxis cell{};
  do {
    int64_t combination = 0;
    bool idle = false;
    for (int axis = 0; axis < grid.axes; ++axis) {
      idle = idle || classes[axis][cell[axis]] < 0;
      combination += weights[axis] * classes[axis][cell[axis]];
    }
    if (idle) continue;
    int32_t& vertex = vertex_of_combination[combination];
    if (vertex < 0) {
      vertex = static_cast<int32_t>(pattern.vertices.size());
      pattern.vertices.push_back(builder.vertex(cell));
    }
    pattern.vertex_of_tile[grid.tile_of(cell)] = vertex;
  } while (next_cell(cell, grid, grid.all()));
  pattern.kernel.row_axes = possible_row_axes(pattern.kernel, pattern.vertices);
  return pattern;
}

}  // namespace quiltsim
