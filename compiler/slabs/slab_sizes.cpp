#include "compiler/slabs/slab_sizes.h"

#include <algorithm>

namespace quiltsim {
namespace {

constexpr int64_t kGrain = 16;

/// Running sums stay on the chip, so another pass over them costs less than one over an operand.
constexpr double kResultShare = 0.5;

struct Demands {
  double step_bytes = 0;
  double trip_bytes = 0;  ///< Of all ops together.
  double traffic = 0;     ///< Of all ops, in all their trips.
};

Demands demands_of(const Graph& graph, std::span<const Op* const> ops,
                   const std::vector<SharedAxis>& axes, const Shape& sizes) {
  Demands demands;
  for (size_t k = 0; k < ops.size(); ++k) {
    const op::Compute& compute = *ops[k]->as<op::Compute>();
    Shape slab = compute.extents;
    AxisSet cut;
    double trips = 1;
    for (size_t n = 0; n < axes.size(); ++n) {
      if (axes[n].axes[k] < 0 || sizes[n] == axes[n].extent) continue;
      slab[axes[n].axes[k]] = sizes[n];
      cut.add(axes[n].axes[k]);
      trips *= static_cast<double>(ceil_div(axes[n].extent, sizes[n]));
    }
    double bytes = 0;
    const auto add = [&](TensorId tensor, const Shape& part) {
      bytes += static_cast<double>(graph.bytes(tensor)) * static_cast<double>(element_count(part)) /
               static_cast<double>(element_count(graph.shape(tensor)));
    };
    for (size_t n = 0; n < ops[k]->inputs.size(); ++n) {
      const TensorId input = ops[k]->inputs[n];
      add(input, slab_box(compute.reads[n], graph.shape(input), slab, cut).shape);
    }
    const double operands = bytes;
    for (const TensorId output : ops[k]->outputs) {
      Shape part = graph.shape(output);
      for (size_t dim = 0; dim < part.size(); ++dim) part[dim] = std::min(part[dim], slab[dim]);
      add(output, part);
    }
    demands = {std::max(demands.step_bytes, bytes), demands.trip_bytes + bytes,
               demands.traffic + trips * (operands + kResultShare * (bytes - operands))};
  }
  return demands;
}

int64_t next_size(const SharedAxis& axis, int64_t size) {
  if (!axis.exact)
    return std::min(size, round_up(even_slab(axis.extent, ceil_div(size, 2)), axis.grain));
  for (int64_t count = axis.extent / size + 1; count * axis.grain <= axis.extent; ++count) {
    if (axis.extent % (count * axis.grain) == 0) return axis.extent / count;
  }
  return size;
}

bool nests_with(const SharedAxis& one, const SharedAxis& other) {
  const auto is_missing = [](int axis) { return axis < 0; };
  return !one.is_summed() || !other.is_summed() ||
         (one.reduced == other.reduced &&
          std::ranges::equal(one.axes, other.axes, {}, is_missing, is_missing));
}

}  // namespace

int64_t even_slab(int64_t extent, int64_t most) {
  const int64_t fewest = ceil_div(extent, most);
  for (int64_t count = fewest; count <= fewest + fewest / 4; ++count) {
    if (extent % (count * kGrain) == 0) return extent / count;
  }
  const int64_t size = ceil_div(extent, fewest);
  return size < kGrain ? size : std::min(extent, round_up(size, kGrain));
}

SlabSizes choose_slab_sizes(const Graph& graph, std::span<const Op* const> ops,
                            const std::vector<SharedAxis>& axes, Bytes limit) {
  Shape sizes;
  for (const SharedAxis& axis : axes) sizes.push_back(axis.extent);
  const auto may_cut = [&](size_t n) {
    for (size_t other = 0; other < axes.size(); ++other) {
      if (sizes[other] < axes[other].extent && !nests_with(axes[n], axes[other])) return false;
    }
    return sizes[n] > 1;
  };
  Demands now = demands_of(graph, ops, axes, sizes);
  while (now.step_bytes > static_cast<double>(limit)) {
    std::optional<std::pair<double, Shape>> best;
    for (size_t n = 0; n < axes.size(); ++n) {
      if (!may_cut(n)) continue;
      Shape trial = sizes;
      trial[n] = next_size(axes[n], sizes[n]);
      const Demands then = demands_of(graph, ops, axes, trial);
      const double freed = now.trip_bytes - then.trip_bytes;
      const double price = (then.traffic - now.traffic) / freed;
      if (then.step_bytes < now.step_bytes && (!best || price < best->first)) best = {price, trial};
    }
    if (!best) break;
    sizes = best->second;
    now = demands_of(graph, ops, axes, sizes);
  }
  return {sizes, static_cast<Bytes>(now.step_bytes)};
}

}  // namespace quiltsim
