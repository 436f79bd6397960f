#include "compiler/pooling/baseline_pools.h"

#include <algorithm>

#include "compiler/graph/editing.h"
#include "compiler/pooling/pooling.h"

namespace quiltsim {
namespace {

/// A pass of a pool, and where its problem lies in the op's iteration space.
struct PoolPass {
  pooling::Problem problem;
  Shape extents;
  int channel_axis = -1;  ///< The backward pass of a single channel has none.
  std::vector<int> axes;  ///< Of the batch, then each dimension; -1 where there is none.
};

std::optional<pooling::Kind> kind_of(Idiom idiom) {
  if (idiom == Idiom::MaxPool) return pooling::Kind::Max;
  if (idiom == Idiom::AveragePool) return pooling::Kind::Average;
  if (idiom == Idiom::LpPool) return pooling::Kind::Sum;
  return {};
}

/// The scale pass finds the first winner, or divides by the number of them.
pooling::Pass pass_of(const Op& op, pooling::Kind kind) {
  const auto has = [&](Fn fn) {
    return std::ranges::count(expr_of(op)->nodes, fn, &ExprNode::fn) > 0;
  };
  if (kind == pooling::Kind::Max && (has(Fn::ReduceMin) || has(Fn::Div)))
    return pooling::Pass::Scale;
  return op.site.pass == Pass::Backward ? pooling::Pass::Backward : pooling::Pass::Forward;
}

/// Every pass first reads a tensor of batch, channels and spatial dimensions.
std::optional<PoolPass> pool_of(const Graph& graph, const Op& op) {
  const std::optional<pooling::Kind> kind = kind_of(graph.idiom(op));
  const auto* compute = op.as<op::Compute>();
  if (!kind || !expr_of(op) || compute->reduced.empty() || compute->reads[0].dims.size() < 3)
    return {};
  const Shape& extents = compute->extents;
  const Shape& input = graph.shape(op.inputs[0]);
  PoolPass pool{{*kind, pass_of(op, *kind), graph.type(op.inputs[0])}, extents};
  std::vector<pooling::Dimension>& dimensions = pool.problem.dimensions;
  AxisSet unread = AxisSet::first(extents.size()) - compute->reduced;
  for (size_t dim = 0; dim < input.size(); ++dim) {
    pooling::Dimension dimension{input[dim]};
    int axis = -1;
    for (const auto& [variable, coefficient] : compute->reads[0].dims[dim].terms) {
      if (compute->reduced.has(variable)) {
        dimension.kernel = extents[variable];
        dimension.dilation = std::abs(coefficient);
      } else if (unread.has(variable)) {
        axis = variable;
        unread = unread - AxisSet::of(axis);
        dimension.output = extents[axis];
        dimension.stride = std::abs(coefficient);
      }
    }
    if (dim == 1) {
      pool.channel_axis = axis;
      pool.problem.channels = dimension.output;
    } else if (dim == 0) {
      pool.axes.push_back(axis);
      pool.problem.batch = dimension.output;
    } else if (dim == 2 || dimension.output * dimension.kernel > 1) {
      pool.axes.push_back(axis);
      dimensions.push_back(dimension);
    }
  }
  // A strided backward pass has an axis for the results that share their windows.
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!unread.has(axis) || extents[axis] == 1) continue;
    pool.axes.insert(pool.axes.begin() + 1, axis);
    dimensions.insert(dimensions.begin(), {.output = extents[axis], .stride = 0});
  }
  // A single channel has no term in any access, so any idle axis can stand for it.
  for (int axis = 0; pool.channel_axis < 0 && axis < std::ssize(extents); ++axis) {
    if (unread.has(axis) && extents[axis] == 1) pool.channel_axis = axis;
  }
  return pool;
}

class BaselinePools {
 public:
  BaselinePools(const Graph& graph, const Machine& machine)
      : machine_(machine), planner_(machine_) {
    for (const Op& op : graph.ops) {
      if (auto pool = pool_of(graph, op)) pools_.emplace(op.site.node, std::move(*pool));
    }
  }

  std::optional<Pin> pin(const Op& op, std::span<const Placement* const> sources) {
    const auto [first, last] = pools_.equal_range(op.site.node);
    const op::Compute& compute = *op.as<op::Compute>();
    for (auto entry = first; entry != last && expr_of(op) && !compute.reduced.empty(); ++entry) {
      const PoolPass& pool = entry->second;
      if (pool.extents == compute.extents && pool.problem.pass == pass_of(op, pool.problem.kind))
        return pin(pool, compute, sources);
    }
    return {};
  }

 private:
  Pin pin(const PoolPass& pool, const op::Compute& compute,
          std::span<const Placement* const> sources) {
    pooling::Problem problem = pool.problem;
    std::vector<size_t> grouped;
    if (const Placement* source = sources.empty() ? nullptr : sources[0]) {
      const int axis = axis_along(compute.reads[0], source->layout.lane, compute.extents);
      if (axis == pool.channel_axis) problem.input_group = source->layout.group;
      if (axis >= 0) grouped.push_back(std::ranges::find(pool.axes, axis) - pool.axes.begin());
    }
    const Shape factors = fold_factors(problem, grouped);
    problem = folded(problem, factors);
    // The host can send an input in any grouping.
    if (sources.empty() || !sources[0]) problem.input_group = problem.channels;

    const pooling::Plan& plan = planner_.plan(problem);
    Pin pin{.chunks = pool.extents};
    Folding folding{pool.channel_axis};
    for (size_t k = 0; k < pool.axes.size(); ++k) {
      if (pool.axes[k] >= 0) pin.chunks[pool.axes[k]] = plan.chunks[k + 1];
      if (factors[k] > 1) folding.factors.push_back({pool.axes[k], factors[k]});
    }
    if (pool.channel_axis < 0) return without_channels(pool, folding, std::move(pin));
    pin.chunks[pool.channel_axis] = plan.chunks[0] * plan.group;
    pin.form = fmt::format("vector, lanes i{}{}", pool.channel_axis, to_string(folding));
    return pin;
  }

  /// With no axis to fold into, the innermost folded axis is the lanes itself.
  Pin without_channels(const PoolPass& pool, const Folding& folding, Pin pin) const {
    for (const auto& [axis, size] : folding.factors) pin.chunks[axis] *= size;
    const int lanes =
        folding.empty() ? std::max(0, std::ranges::max(pool.axes)) : folding.factors.back().axis;
    const int64_t vector = machine_.tile.vector_bytes / size_of(pool.problem.type);
    pin.chunks[lanes] =
        std::min(pool.extents[lanes], round_up(pin.chunks[lanes], std::max<int64_t>(vector, 1)));
    pin.form = fmt::format("vector, lanes i{}", lanes);
    return pin;
  }

  const Machine machine_;
  pooling::Planner planner_;
  std::multimap<NodeId, PoolPass> pools_;
};

}  // namespace

PinSource baseline_pool_pins(const Graph& graph, const Machine& machine) {
  return [pools = std::make_shared<BaselinePools>(graph, machine)](
             const Op& op, std::span<const Placement* const> sources) {
    return pools->pin(op, sources);
  };
}

}  // namespace quiltsim
