#include "compiler/passes/baseline_pools.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/passes/editing.h"

namespace quiltsim {
namespace {

std::optional<pooling::Kind> kind_of(const Op& op) {
  const std::string& kind = op.origin.kind;
  if (kind.ends_with("MaxPool")) return pooling::Kind::Max;
  if (kind.ends_with("AveragePool")) return pooling::Kind::Average;
  if (kind.ends_with("LpPool")) return pooling::Kind::Sum;
  return {};
}

/// The scale pass finds the first winner, or divides by the number of them.
pooling::Pass pass_of(const Op& op, pooling::Kind kind) {
  const auto has = [&](Fn fn) {
    return std::ranges::count(expr_of(op)->nodes, fn, &ExprNode::fn) > 0;
  };
  if (kind == pooling::Kind::Max && (has(Fn::ReduceMin) || has(Fn::Div)))
    return pooling::Pass::Scale;
  return op.origin.pass == Pass::Backward ? pooling::Pass::Backward : pooling::Pass::Forward;
}

/// Every pass first reads a tensor of batch, channels and spatial dimensions.
std::optional<PoolSite> site_of(const Graph& graph, const Op& op) {
  const std::optional<pooling::Kind> kind = kind_of(op);
  const auto* compute = op.as<op::Compute>();
  if (!kind || !expr_of(op) || compute->reduced.empty() || compute->reads[0].dims.size() < 3)
    return {};
  const Shape& extents = compute->extents;
  const Shape& input = graph.shape(op.inputs[0]);
  PoolSite site{{*kind, pass_of(op, *kind), graph.type(op.inputs[0])}, extents};
  std::vector<pooling::Dimension>& dimensions = site.problem.dimensions;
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
      site.channel_axis = axis;
      site.problem.channels = dimension.output;
    } else if (dim == 0) {
      site.axes.push_back(axis);
      site.problem.batch = dimension.output;
    } else if (dim == 2 || dimension.output * dimension.kernel > 1) {
      site.axes.push_back(axis);
      dimensions.push_back(dimension);
    }
  }
  // A strided backward pass has an axis for the results that share their windows.
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!unread.has(axis) || extents[axis] == 1) continue;
    site.axes.insert(site.axes.begin() + 1, axis);
    dimensions.insert(dimensions.begin(), {.output = extents[axis], .stride = 0});
  }
  return site;
}

/// The new channel c is channel c % C of position `factor` * i + c / C along `axis`.
void fold(op::Compute& compute, int axis, int channel_axis, int64_t factor) {
  const int64_t channels = compute.extents[channel_axis];
  Access old = Access::identity(compute.extents.size());
  old.digits = {{Index::of(channel_axis), channels, factor},
                {Index::of(channel_axis), 1, channels}};
  old.dims[axis] = Index::of(axis) * factor + Index::of(kMaxRank);
  old.dims[channel_axis] = Index::of(kMaxRank + 1);
  compute.extents[axis] /= factor;
  compute.extents[channel_axis] *= factor;
  for (Access& read : compute.reads) {
    read = compose(old, read);
    simplify(read, compute.extents);
  }
}

TensorId unfold(Builder& builder, TensorId x, int axis, int channel_axis, int64_t factor) {
  Shape shape = builder.shape(x);
  shape[channel_axis] /= factor;
  Shape split = shape;
  split.insert(split.begin() + channel_axis, factor);
  std::vector<int> order;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    order.push_back(dim < channel_axis ? dim : dim + 1);
    if (dim == axis) order.push_back(channel_axis);
  }
  shape[axis] *= factor;
  return builder.reshape(builder.transpose(builder.reshape(x, split), order), shape);
}

void add_folded(Graph& graph, const Op& op, PoolSite site) {
  op::Compute compute = *op.as<op::Compute>();
  if (site.channel_axis < 0) {
    site.channel_axis = static_cast<int>(compute.extents.size());
    compute.extents.push_back(1);
  }
  const Shape factors = fold_factors(site.problem);
  for (size_t k = 0; k < factors.size(); ++k) {
    if (factors[k] > 1) fold(compute, site.axes[k], site.channel_axis, factors[k]);
  }
  site.problem = folded(site.problem, factors);
  site.extents = compute.extents;
  Builder builder(graph);
  builder.origin = op.origin;
  const std::vector<TensorId> results = builder.compute(compute, op.inputs);
  graph.ops.back().origin.pool = std::make_shared<const PoolSite>(site);
  for (size_t output = 0; output < results.size(); ++output) {
    TensorId result = results[output];
    graph.tensors[result].name = graph.tensors[op.outputs[output]].name;
    for (size_t k = factors.size(); k-- > 0;) {
      if (factors[k] > 1)
        result = unfold(builder, result, site.axes[k], site.channel_axis, factors[k]);
    }
    graph.ops.push_back({op::Reshape{}, {result}, {op.outputs[output]}, op.origin});
  }
}

}  // namespace

void mark_baseline_pools(Graph& graph) {
  for (Op& op : std::exchange(graph.ops, {})) {
    if (std::optional<PoolSite> site = site_of(graph, op)) {
      add_folded(graph, op, std::move(*site));
    } else {
      graph.ops.push_back(std::move(op));
    }
  }
}

Pin baseline_pin(const PoolSite& site, const Layout* source, pooling::Planner& planner) {
  pooling::Problem problem = site.problem;
  if (!source) {
    // The host can send it in any grouping.
    problem.input_group = problem.channels;
  } else if (source->shape[source->lane] == problem.channels) {
    problem.input_group = source->group;
  }
  const pooling::Plan& plan = planner.plan(problem);
  Pin pin{.form = fmt::format("vector, lanes i{}", site.channel_axis), .chunks = site.extents};
  pin.chunks[site.channel_axis] = plan.chunks[0] * plan.group;
  for (size_t k = 0; k < site.axes.size(); ++k) {
    if (site.axes[k] >= 0) pin.chunks[site.axes[k]] = plan.chunks[k + 1];
  }
  return pin;
}

}  // namespace quiltsim
