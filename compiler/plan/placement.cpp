#include "compiler/plan/placement.h"

#include <algorithm>

#include "compiler/plan/search.h"

namespace quiltsim {
namespace {

/// The one cut axis that a dimension follows in proportion, or -1.
int leading_axis(const Index& index, const Grid& grid) {
  int found = -1;
  for (const auto& [variable, coefficient] : index.terms) {
    if (variable >= kMaxRank) return -1;
    if (grid.cells[variable] == 1 || coefficient < 0) continue;
    if (found < 0 ||
        coefficient * grid.extents[variable] > index.coefficient(found) * grid.extents[found]) {
      found = variable;
    }
  }
  return found;
}

std::vector<int64_t> chunks_within(int64_t block, int64_t units, int64_t tiles) {
  if (block >= units) return useful_chunks(units, 1, tiles);
  std::vector<int64_t> chunks;
  for (const int64_t chunk : useful_chunks(block, 1, tiles)) {
    if (block % chunk == 0) chunks.push_back(chunk);
  }
  for (const int64_t chunk : useful_chunks(units, block, tiles)) {
    if (chunk > block) chunks.push_back(chunk);
  }
  return chunks;
}

}  // namespace

bool can_place_in_cells(const Access& access, const TensorType& tensor, Lanes lanes,
                        const Grid& grid, const Machine& machine) {
  const AxisSet cut = grid.cut_axes();
  AxisSet matched;
  for (int dim = 0; dim < std::ssize(access.dims); ++dim) {
    const Index& index = access.dims[dim];
    const AxisSet axes = access.axes_of(index) & cut;
    if (axes.empty()) continue;
    const auto [axis, coefficient] = index.terms[0];
    if (index.terms.size() > 1 || axis >= kMaxRank || coefficient < 1 || index.offset != 0 ||
        matched.has(axis)) {
      return false;
    }
    const int64_t chunk = coefficient * grid.chunks[axis];
    const int64_t size = tensor.shape[dim];
    if (ceil_div(size, chunk) != grid.cells[axis] ||
        (dim == lanes.dim &&
         group_for(tensor.type, chunk, size, machine) < std::min(chunk, lanes.group))) {
      return false;
    }
    matched.add(axis);
  }
  return matched == cut;
}

Layout place_in_cells(const Access& access, const TensorType& tensor, Lanes lanes, const Grid& grid,
                      const Machine& machine) {
  Layout layout{tensor.type, tensor.shape, tensor.shape, Shape(tensor.shape.size()), 0, lanes.dim};
  for (size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    const int axis = leading_axis(access.dims[dim], grid);
    if (axis < 0) continue;
    layout.chunks[dim] = access.dims[dim].coefficient(axis) * grid.chunks[axis];
    layout.tile_strides[dim] = grid.tile_strides[axis];
  }
  int64_t& chunk = layout.chunks[lanes.dim];
  layout.group = group_for(tensor.type, chunk, tensor.shape[lanes.dim], machine);
  chunk = round_up(chunk, layout.group);
  return layout;
}

Shape read_blocks(const Access& access, const Shape& shape, Lanes lanes, const Grid& grid) {
  Shape blocks = shape;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    const int axis = leading_axis(access.dims[dim], grid);
    if (axis >= 0) blocks[dim] = access.dims[dim].coefficient(axis) * grid.chunks[axis];
    if (dim == lanes.dim) blocks[dim] = round_up(blocks[dim], lanes.group);
  }
  return blocks;
}

Layout spread(const TensorType& tensor, Lanes lanes, const Shape& blocks, Bytes least_cell_bytes,
              const Machine& machine) {
  const auto rank = static_cast<int>(tensor.shape.size());
  std::vector<int> order = {lanes.dim};  // As in memory.
  for (int dim = 0; dim < rank; ++dim) {
    if (dim != lanes.dim) order.push_back(dim);
  }
  CutProblem problem{.limit = machine.tiles};
  Shape block_units;
  for (const int dim : order) {
    const int64_t grain = dim == lanes.dim ? lanes.group : 1;
    const int64_t units = ceil_div(tensor.shape[dim], grain);
    block_units.push_back(std::min(units, ceil_div(blocks[dim], grain)));
    problem.variables.push_back({units, chunks_within(block_units.back(), units, machine.tiles)});
  }
  const auto group_bytes = static_cast<double>(bytes_of(tensor.type, lanes.group));
  // A run takes time at a port, or at least an instruction at each end.
  const Machine::Exchange& exchange = machine.exchange;
  const auto run_bytes = static_cast<double>(
      std::max(exchange.run_cycles * exchange.bytes_per_cycle, 2 * exchange.run_code_bytes));
  problem.bound = [&](std::span<const int64_t> chunks, int64_t left) {
    double points = 1, runs = 1, rest = 1, cells = 1;
    for (size_t k = 0; k < chunks.size(); ++k) {
      if (chunks[k] != block_units[k])
        runs = points * static_cast<double>(ceil_div(chunks[k], block_units[k]));
      points *= static_cast<double>(chunks[k]);
      cells *= static_cast<double>(ceil_div(problem.variables[k].extent, chunks[k]));
    }
    for (size_t k = chunks.size(); k < order.size(); ++k)
      rest *= static_cast<double>(problem.variables[k].extent);
    const double bytes = group_bytes * points * std::max(1.0, rest / static_cast<double>(left));
    return std::max(static_cast<double>(least_cell_bytes), bytes) + 4 * run_bytes * runs +
           cells / static_cast<double>(machine.tiles);
  };
  problem.cost = [&](std::span<const int64_t> chunks) { return problem.bound(chunks, 1); };
  const std::vector<int64_t> chosen = search(problem, {}).front().chunks;

  Grid grid(tensor.shape);
  for (size_t k = 0; k < order.size(); ++k)
    grid.cut(order[k], chosen[k] * (k == 0 ? lanes.group : 1));
  grid.number_tiles(-1);
  Layout layout{tensor.type,
                tensor.shape,
                Shape(grid.chunks.begin(), grid.chunks.begin() + rank),
                Shape(grid.tile_strides.begin(), grid.tile_strides.begin() + rank),
                0,
                lanes.dim,
                lanes.group};
  layout.chunks[lanes.dim] = chosen[0] * lanes.group;
  return layout;
}

Layout near_readers(Layout layout, const Access& access, const Grid& grid) {
  std::vector<std::pair<int64_t, int>> order;
  for (auto dim = static_cast<int>(layout.shape.size()) - 1; dim >= 0; --dim) {
    const int axis = leading_axis(access.dims[dim], grid);
    order.emplace_back(axis < 0 ? 0 : grid.tile_strides[axis], dim);
  }
  std::ranges::stable_sort(order, {}, &std::pair<int64_t, int>::first);
  int64_t stride = 1;
  for (const auto& [readers, dim] : order) {
    layout.tile_strides[dim] = layout.cells(dim) > 1 ? stride : 0;
    stride *= layout.cells(dim);
  }
  return layout;
}

Layout default_layout(const TensorType& tensor, const Machine& machine) {
  auto dim = static_cast<int>(tensor.shape.size()) - 1;
  const int64_t vector = vector_lanes(tensor.type, machine);
  while (dim > 0 && tensor.shape[dim] < vector) --dim;
  const int64_t extent = tensor.shape[dim];
  return spread(tensor, {dim, group_for(tensor.type, extent, extent, machine)}, tensor.shape, 0,
                machine);
}

bool keeps_group(const Problem& problem, const Form& form, int64_t chunk, const Machine& machine) {
  const int64_t extent = problem.compute.extents[form.kernel.lane_axis];
  return group_for(problem.outputs[0], chunk, extent, machine) == form.reads[0].group;
}

bool lies_ready(const Problem& problem, const Form& form, size_t read, const Layout& source,
                const Grid& grid) {
  const Access& access = problem.compute.reads[read];
  if (!form.joins) return !form.needs_padding(read) && lies_in_place(access, source, grid);
  if (!problem.nestable.has(static_cast<int>(read)) || !lies_in_place(access, source, grid))
    return false;
  // Groups of lanes are outermost in a cell, so only along them can a part be contiguous.
  for (int dim = 0; dim < grid.axes; ++dim) {
    const bool whole_lanes = dim == source.lane && grid.cells[dim] == 1;
    if (!whole_lanes && (source.chunks[dim] != grid.chunks[dim] || access.dims[dim].offset != 0))
      return false;
  }
  return true;
}

bool can_write(const Problem& problem, const Form& form, const Grid& grid, const Machine& machine) {
  const int lane = form.kernel.lane_axis;
  if (form.joins && !keeps_group(problem, form, grid.chunks[lane], machine)) return false;
  if (!problem.may_share && grid.cell_count(problem.compute.reduced) > 1) return false;
  return problem.compute.reduced.has(lane) || std::ranges::all_of(problem.outputs, [&](DType type) {
           return group_for(type, grid.chunks[lane], grid.extents[lane], machine) > 0;
         });
}

Placement place_output(const Problem& problem, size_t output, const Form& form, const Grid& grid,
                       const Machine& machine) {
  Placement placement{{.type = problem.outputs[output]}};
  Layout& layout = placement.layout;
  const auto add = [&](int64_t extent, int64_t chunk, int64_t tile_stride) {
    layout.shape.push_back(extent);
    layout.chunks.push_back(chunk);
    layout.tile_strides.push_back(tile_stride);
  };
  const AxisSet dropped = problem.per_row(output) ? problem.compute.reduced : AxisSet{};
  for (int axis = 0; axis < grid.axes; ++axis) {
    if (!dropped.has(axis) || grid.cells[axis] == 1) continue;
    add(grid.cells[axis], 1, grid.tile_strides[axis]);
    ++placement.partial_dims;
    placement.reduction = problem.reduction(output);
  }
  for (int axis = 0; axis < problem.rank; ++axis) {
    if (dropped.has(axis)) {
      add(1, 1, 0);
    } else {
      add(grid.extents[axis], grid.chunks[axis], grid.tile_strides[axis]);
    }
  }
  layout.lane = placement.partial_dims + form.kernel.lane_axis;
  int64_t& chunk = layout.chunks[layout.lane];
  // With the lanes reduced away, each result is padded to a word of its own.
  layout.group = dropped.has(form.kernel.lane_axis)
                     ? elements_in(kWordBytes, layout.type)
                     : group_for(layout.type, chunk, layout.shape[layout.lane], machine);
  chunk = round_up(chunk, layout.group);
  return placement;
}

}  // namespace quiltsim
