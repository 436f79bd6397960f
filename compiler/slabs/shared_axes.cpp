#include "compiler/slabs/shared_axes.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/graph/editing.h"

namespace quiltsim {
namespace {

/// The axes that a read's digits depend on, unless they number a product's blocks, and its guards
/// if a slab cannot simply be padded.
AxisSet tangled_axes(const op::Compute& compute, const Access& read, const Shape& shape,
                     bool is_inner) {
  AxisSet axes;
  const bool scales =
      !is_inner && read.guards.empty() && std::holds_alternative<op::Product>(compute.body);
  for (const Digit& digit : read.digits) {
    if (!scales || !blocked_axis(digit, compute.extents)) axes = axes | read.axes_of(digit.base);
  }
  const bool pads =
      !is_inner && read.fill == Scalar{} && !std::holds_alternative<op::Assemble>(compute.body);
  for (const Guard& guard : read.guards) {
    bool bounds = false;
    for (size_t dim = 0; dim < shape.size(); ++dim)
      bounds = bounds || guard == Guard{read.dims[dim], shape[dim]};
    if (!pads || !bounds) axes = axes | read.axes_of(guard.index);
  }
  return axes;
}

/// A lookup's indices name positions of the whole axis, and some reductions need their whole row.
AxisSet whole_axes(const op::Compute& compute) {
  const AxisSet rows = can_share_reduction(compute) ? AxisSet{} : compute.reduced;
  if (const auto* gather = std::get_if<op::Gather>(&compute.body))
    return rows | AxisSet::of(gather->axis);
  if (const auto* scatter = std::get_if<op::Scatter>(&compute.body))
    return rows | AxisSet::of(scatter->axis);
  return rows;
}

/// A slab is padded with zeros, which stand for something else if there is a zero point.
std::vector<const Access*> zero_points(const op::Compute& compute) {
  std::vector<const Access*> reads;
  const auto* product = std::get_if<op::Product>(&compute.body);
  for (const Coding& coding : product ? product->codings : Codings()) {
    if (coding.zero_point) reads.push_back(&compute.reads[*coding.zero_point]);
  }
  return reads;
}

int64_t grain_of(const op::Compute& compute, int axis) {
  int64_t grain = 1;
  for (const Access& read : compute.reads) {
    for (const Digit& digit : read.digits) {
      if (blocked_axis(digit, compute.extents) == axis) grain = std::lcm(grain, digit.divisor);
    }
  }
  return grain;
}

/// Joins each axis with those that read what it makes.
class AxisClasses {
 public:
  AxisClasses(const Graph& graph, std::span<const Op* const> ops)
      : graph_(graph), ops_(ops), parents_(ops.size() * kMaxRank), readers_(ops.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (size_t k = 0; k < ops.size(); ++k) {
      forbid(k, whole_axes(compute(k)));
      for (const Access* zero_point : zero_points(compute(k))) {
        for (const Guard& guard : zero_point->guards) forbid(k, zero_point->axes_of(guard.index));
      }
      for (size_t input = 0; input < ops[k]->inputs.size(); ++input) add_read(k, input);
      for (const TensorId output : ops[k]->outputs) makers_[output] = k;
    }
  }

  std::vector<SharedAxis> shared() {
    std::map<size_t, SharedAxis> classes;
    for (size_t k = 0; k < ops_.size(); ++k) {
      for (int axis = 0; axis < std::ssize(compute(k).extents); ++axis) {
        if (compute(k).extents[axis] == 1) continue;
        SharedAxis& shared = classes[root(k * kMaxRank + axis)];
        shared.axes.resize(ops_.size(), -1);
        shared.reduced.resize(ops_.size());
        if (shared.axes[k] >= 0) forbid(k, AxisSet::of(axis));
        shared.extent = compute(k).extents[axis];
        shared.grain = std::lcm(shared.grain, grain_of(compute(k), axis));
        shared.axes[k] = axis;
        shared.reduced[k] = compute(k).reduced.has(axis);
      }
    }
    for (const size_t member : forbidden_) classes.erase(root(member));
    std::vector<SharedAxis> found;
    for (auto& [member, shared] : classes) {
      if (settle(shared)) found.push_back(std::move(shared));
    }
    return found;
  }

 private:
  const op::Compute& compute(size_t k) const { return *ops_[k]->as<op::Compute>(); }

  size_t root(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void forbid(size_t k, AxisSet axes) {
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (axes.has(axis)) forbidden_.push_back(k * kMaxRank + axis);
    }
  }

  void add_read(size_t k, size_t input) {
    const Access& read = compute(k).reads[input];
    const Shape& shape = graph_.shape(ops_[k]->inputs[input]);
    const auto maker = makers_.find(ops_[k]->inputs[input]);
    forbid(k, tangled_axes(compute(k), read, shape, maker != makers_.end()));
    if (maker == makers_.end()) return;
    readers_[maker->second].emplace_back(k, maker->first);
    for (int dim = 0; dim < std::ssize(shape); ++dim) {
      const Index& index = read.dims[dim];
      const int32_t axis = index.terms.empty() ? kMaxRank : index.terms[0].variable;
      if (axis < kMaxRank && index == Index::of(axis) && compute(k).extents[axis] == shape[dim]) {
        parents_[root(k * kMaxRank + axis)] = root(maker->second * kMaxRank + dim);
      } else if (shape[dim] > 1) {
        forbid(k, read.axes_of(index));
        forbid(maker->second, AxisSet::of(dim));
      }
    }
  }

  /// Whether the ops can be ordered around a loop over the axis.
  bool settle(SharedAxis& shared) const {
    if (!shared.is_summed()) return std::ranges::count(shared.axes, -1) == 0;
    for (size_t k = 0; k < ops_.size(); ++k) {
      for (const auto& [reader, tensor] : readers_[k]) {
        if (shared.axes[reader] < 0) continue;
        if (shared.axes[k] < 0 || graph_.shape(tensor)[shared.axes[k]] == 1) return false;
        shared.exact = true;
      }
      // Only a product turns padding with zeros into nothing.
      const bool multiplies =
          std::holds_alternative<op::Product>(compute(k).body) && zero_points(compute(k)).empty();
      shared.exact = shared.exact ||
                     (shared.reduced[k] && !(multiplies && ends_an_operand(k, shared.axes[k])));
    }
    return true;
  }

  /// Whether points beyond the axis lie outside one of a product's operands, and so read zeros.
  bool ends_an_operand(size_t k, int axis) const {
    for (size_t input = 0; input < 2; ++input) {
      const Shape& shape = graph_.shape(ops_[k]->inputs[input]);
      for (size_t dim = 0; dim < shape.size(); ++dim) {
        if (compute(k).reads[input].dims[dim] == Index::of(axis) &&
            shape[dim] == compute(k).extents[axis])
          return true;
      }
    }
    return false;
  }

  const Graph& graph_;
  std::span<const Op* const> ops_;
  std::vector<size_t> parents_, forbidden_;
  std::map<TensorId, size_t> makers_;
  std::vector<std::vector<std::pair<size_t, TensorId>>> readers_;
};

}  // namespace

bool SharedAxis::is_summed() const { return std::ranges::count(reduced, true) > 0; }

std::vector<SharedAxis> shared_axes(const Graph& graph, std::span<const Op* const> ops) {
  return AxisClasses(graph, ops).shared();
}

std::optional<int> blocked_axis(const Digit& digit, const Shape& extents) {
  const int32_t axis = digit.base.terms.empty() ? kMaxRank : digit.base.terms[0].variable;
  if (axis >= kMaxRank || digit.base != Index::of(axis) ||
      digit.divisor * digit.modulus < extents[axis])
    return std::nullopt;
  return axis;
}

SlabBox slab_box(const Access& read, const Shape& shape, const Shape& slab, AxisSet cut) {
  const std::vector<Interval> ranges = read.ranges(box_of(slab));
  SlabBox box;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    Interval range = range_of(read.dims[dim], ranges);
    // Kernels know padding by the guards on whole dimensions.
    const bool moves = !(read.axes_of(read.dims[dim]) & cut).empty();
    if (!moves && (!read.guards.empty() || range.low < 0 || range.high >= shape[dim]))
      range = {0, shape[dim] - 1};
    box.shape.push_back(range.size());
    box.firsts.push_back(range.low);
  }
  return box;
}

}  // namespace quiltsim
