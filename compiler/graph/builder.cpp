#include "compiler/graph/builder.h"

#include <algorithm>
#include <numeric>

namespace quiltsim {
namespace {

/// Guards each dimension that can leave `shape`, and drops guards that always hold.
void guard_bounds(Access& access, const Shape& extents, const Shape& shape) {
  require(access.dims.size() == shape.size(), "an operand has rank {} where {} is needed",
          shape.size(), access.dims.size());
  std::vector<Guard> wanted = std::move(access.guards);
  for (size_t dim = 0; dim < shape.size(); ++dim) wanted.push_back({access.dims[dim], shape[dim]});
  const std::vector<Interval> ranges = access.ranges(box_of(extents));
  access.guards.clear();
  for (Guard& guard : wanted) {
    const Interval range = range_of(guard.index, ranges);
    if ((range.low < 0 || range.high >= guard.size) && !std::ranges::count(access.guards, guard)) {
      access.guards.push_back(std::move(guard));
    }
  }
}

/// Makes each reduction give its identity, as it does over no elements.
void reduce_nothing(Expr& expr) {
  for (ExprNode& node : expr.nodes) {
    if (is_reduction(node.fn)) {
      node = {.fn = Fn::Constant, .type = node.type, .constant = identity_of(node.fn, node.type)};
    }
  }
}

std::optional<int64_t> first_axis(const Shape& shape) {
  return shape.empty() ? std::nullopt : std::optional<int64_t>(0);
}

void require_arithmetic(DType type) {
  require(
      traits(type).computes,
      "it cannot compute in {}, only in fp16, bf16, fp32, fp64 and integers of whole bytes; put "
      "a Cast or a DequantizeLinear before it",
      name_of(type));
}

void check_types(const op::Compute& compute, const std::vector<DType>& types) {
  if (const auto* expr = std::get_if<Expr>(&compute.body)) {
    for (const auto& [fn, type, args, constant] : expr->nodes) {
      if (info(fn).arity > 0 && fn != Fn::Cast && fn != Fn::Select)
        require_arithmetic(expr->nodes[args[0]].type);
    }
    check(*expr, types);
  } else if (std::holds_alternative<op::Product>(compute.body)) {
    require_arithmetic(types[0]);
    require(types[0] == types[1], "cannot multiply {} by {}", name_of(types[0]), name_of(types[1]));
  } else if (!std::holds_alternative<op::Assemble>(compute.body)) {
    require(!is_float(types[1]), "indices must be integers, not {}", name_of(types[1]));
  }
}

}  // namespace

Shape broadcast_shapes(const Shape& left, const Shape& right) {
  if (left.size() < right.size()) return broadcast_shapes(right, left);
  Shape result = left;
  for (size_t dim = 0; dim < right.size(); ++dim) {
    int64_t& extent = result[left.size() - right.size() + dim];
    if (extent == 1) extent = right[dim];
    if (right[dim] != 1 && right[dim] != extent) {
      refuse("shapes {} and {} do not broadcast", to_string(left), to_string(right));
    }
  }
  return result;
}

Access broadcast_access(const Shape& shape, size_t rank) {
  require(shape.size() <= rank, "rank {} does not broadcast to rank {}", shape.size(), rank);
  Access access;
  auto axis = static_cast<int32_t>(rank - shape.size());
  for (const int64_t extent : shape) {
    access.dims.push_back(extent == 1 ? Index{} : Index::of(axis));
    ++axis;
  }
  return access;
}

std::vector<TensorId> Builder::add(OpBody body, std::vector<TensorId> inputs,
                                   std::vector<TensorInfo> outputs) {
  std::vector<TensorId> ids;
  for (TensorInfo& output : outputs) {
    element_count(output.shape);  // Enforces the size limits.
    ids.push_back(graph_.tensors.add(std::move(output)));
  }
  graph_.ops.push_back({std::move(body), std::move(inputs), ids, stamp()});
  return ids;
}

TensorId Builder::single(OpBody body, std::vector<TensorId> inputs, Shape shape) {
  const DType result = type(inputs[0]);
  if (element_count(shape) == 0) return stored({}, result, std::move(shape));
  return add(std::move(body), std::move(inputs), {{result, std::move(shape)}})[0];
}

TensorId Builder::with_rank(TensorId x, size_t rank) {
  Shape padded = shape(x);
  require(padded.size() <= rank, "rank {} does not broadcast to rank {}", padded.size(), rank);
  padded.insert(padded.begin(), rank - padded.size(), 1);
  return reshape(x, padded);
}

TensorId Builder::input(const std::string& name, DType type, Shape shape) {
  const op::Input input{.name = name, .host_type = type, .batch_axis = first_axis(shape)};
  return add(input, {}, {{type, std::move(shape), name}})[0];
}

void Builder::output(const std::string& name, TensorId tensor) {
  add(op::Output{.name = name, .host_type = type(tensor), .batch_axis = first_axis(shape(tensor))},
      {tensor}, {});
}

TensorId Builder::stored(op::Stored stored, DType type, Shape shape) {
  TensorInfo output{type, std::move(shape), stored.name};
  return add(std::move(stored), {}, {std::move(output)})[0];
}

TensorId Builder::constant(Tensor value) {
  auto known = std::make_shared<const Tensor>(std::move(value));
  return stored({.source = [known] { return *known; }, .known = known}, known->type, known->shape);
}

TensorId Builder::scalar(DType type, double value) {
  return constant(Tensor::of_reals(type, {}, {value}));
}

TensorId Builder::full(DType type, const Shape& shape, double value) {
  return broadcast(scalar(type, value), shape);
}

TensorId Builder::iota(DType type, int64_t extent, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = extent;
  const auto source = [=] {
    std::vector<int64_t> values(extent);
    std::iota(values.begin(), values.end(), 0);
    return Tensor::of_integers(type, shape, values);
  };
  return stored({.source = source}, type, shape);
}

void Builder::assign(TensorId variable, TensorId value) {
  add(op::Assign{}, {variable, value}, {});
}

TensorId Builder::reshape(TensorId x, Shape shape) {
  if (shape == this->shape(x)) return x;
  if (element_count(shape) != element_count(this->shape(x))) {
    refuse("cannot reshape {} to {}", to_string(this->shape(x)), to_string(shape));
  }
  return single(op::Reshape{}, {x}, std::move(shape));
}

TensorId Builder::transpose(TensorId x, std::vector<int> order) {
  std::vector<int> plain(rank(x));
  std::iota(plain.begin(), plain.end(), 0);
  require(std::ranges::is_permutation(order, plain), "the order is no permutation of {} axes",
          rank(x));
  if (order == plain) return x;
  Shape result;
  for (const int dim : order) result.push_back(graph_.shape(x)[dim]);
  return single(op::Transpose{std::move(order)}, {x}, result);
}

TensorId Builder::slice(TensorId x, Shape starts, Shape extents, Shape steps) {
  const Shape from = shape(x);
  bool whole = extents == from;
  for (size_t dim = 0; dim < from.size(); ++dim) {
    if (extents[dim] <= 1) steps[dim] = 1;
    const auto [low, high] =
        std::minmax({starts[dim], starts[dim] + (extents[dim] - 1) * steps[dim]});
    require(extents[dim] == 0 || (low >= 0 && high < from[dim]),
            "positions {} to {} lie outside an axis of {}", low, high, from[dim]);
    whole = whole && steps[dim] == 1;
  }
  if (whole) return x;
  return single(op::Slice{std::move(starts), std::move(steps)}, {x}, std::move(extents));
}

TensorId Builder::slice(TensorId x, int axis, int64_t start, int64_t extent, int64_t step) {
  Shape starts(rank(x), 0);
  Shape extents = shape(x);
  Shape steps(rank(x), 1);
  starts[axis] = start;
  extents[axis] = extent;
  steps[axis] = step;
  return slice(x, starts, extents, steps);
}

TensorId Builder::broadcast(TensorId x, const Shape& shape) {
  if (broadcast_shapes(this->shape(x), shape) != shape) {
    refuse("{} does not broadcast to {}", to_string(this->shape(x)), to_string(shape));
  }
  x = with_rank(x, shape.size());
  return this->shape(x) == shape ? x : single(op::Broadcast{}, {x}, shape);
}

TensorId Builder::concat(std::vector<TensorId> parts, int axis) {
  require(!parts.empty(), "nothing to concatenate");
  const TensorId first = parts[0];
  const Shape rest = row_shape(shape(first), AxisSet::of(axis));
  int64_t total = 0;
  for (const TensorId part : parts) {
    if (type(part) != type(first) || row_shape(shape(part), AxisSet::of(axis)) != rest) {
      refuse("cannot concatenate {}{} and {}{} on axis {}", name_of(type(first)),
             to_string(shape(first)), name_of(type(part)), to_string(shape(part)), axis);
    }
    total += shape(part)[axis];
  }
  std::erase_if(parts, [&](TensorId part) { return shape(part)[axis] == 0; });
  if (parts.size() <= 1) return parts.empty() ? first : parts[0];
  Shape result = rest;
  result[axis] = total;
  return single(op::Concat{axis}, std::move(parts), result);
}

TensorId Builder::pad(TensorId x, const Shape& before, const Shape& after, Scalar fill) {
  Shape extents = shape(x);
  Shape starts;
  Access read = Access::identity(extents.size());
  read.fill = fill;
  bool crops = true;
  for (size_t dim = 0; dim < extents.size(); ++dim) {
    extents[dim] += before[dim] + after[dim];
    starts.push_back(read.dims[dim].offset = -before[dim]);
    crops = crops && before[dim] <= 0 && after[dim] <= 0;
  }
  element_count(extents);
  if (crops) return slice(x, starts, extents, Shape(extents.size(), 1));
  return compute(extents, {}, {read}, {x}, [](const auto& v) { return v[0]; });
}

std::vector<TensorId> Builder::compute(op::Compute compute, std::vector<TensorId> inputs) {
  std::vector<DType> types;
  for (const TensorId input : inputs) types.push_back(type(input));
  check_types(compute, types);

  auto* expr = std::get_if<Expr>(&compute.body);
  const Shape row = row_shape(compute.extents, compute.reduced);
  std::vector<TensorInfo> outputs;
  if (expr) {
    for (const auto& [node, per_row] : expr->results) {
      outputs.push_back({expr->nodes[node].type, per_row ? row : compute.extents});
    }
  } else {
    outputs.push_back({types[0], row});
  }

  require(compute.extents.size() <= kMaxRank, "an op needs more than {} axes", kMaxRank);
  element_count(row);
  element_count(row_shape(compute.extents, AxisSet::first(kMaxRank) - compute.reduced));
  if (std::ranges::count(compute.extents, 0) != 0) {
    if (element_count(outputs[0].shape) == 0) {
      std::vector<TensorId> empty;
      for (const TensorInfo& output : outputs)
        empty.push_back(stored({}, output.type, output.shape));
      return empty;
    }
    require(!std::holds_alternative<op::Gather>(compute.body), "cannot index an empty axis");
    if (!expr) {
      const auto* scatter = std::get_if<op::Scatter>(&compute.body);
      Tensor identity(types[0], {});
      identity.set(0, identity_of(scatter ? scatter->reduction : Fn::ReduceSum, types[0]));
      return {broadcast(constant(identity), row)};
    }
    reduce_nothing(*expr);
    compute.extents = row;
  }

  for (size_t k = 0; k < inputs.size(); ++k) {
    Access& read = compute.reads[k];
    if (element_count(shape(inputs[k])) == 0) {
      Tensor fill(types[k], {});
      fill.set(0, read.fill);
      inputs[k] = constant(fill);
      read = {};
    }
    guard_bounds(read, compute.extents, graph_.shape(inputs[k]));
  }
  return add(std::move(compute), std::move(inputs), std::move(outputs));
}

TensorId Builder::compute(Shape extents, AxisSet reduced, std::vector<Access> reads,
                          std::vector<TensorId> inputs, const Formula& formula) {
  Expr expr;
  std::vector<Val> values;
  for (int32_t k = 0; k < std::ssize(inputs); ++k) {
    values.push_back(Val::load(expr, k, type(inputs[k])));
  }
  expr.results.push_back({formula(values).node(), !reduced.empty()});
  return compute({std::move(extents), reduced, std::move(reads), std::move(expr)},
                 std::move(inputs))[0];
}

TensorId Builder::map(std::vector<TensorId> inputs, const Formula& formula) {
  return reduce(std::move(inputs), {}, formula);
}

TensorId Builder::map(Fn fn, std::vector<TensorId> inputs) {
  require(std::ssize(inputs) == info(fn).arity, "{} takes {} operands", info(fn).name,
          info(fn).arity);
  return map(std::move(inputs), [fn](const std::vector<Val>& v) {
    return v.size() == 1   ? call(fn, v[0])
           : v.size() == 2 ? call(fn, v[0], v[1])
                           : select(v[0], v[1], v[2]);
  });
}

TensorId Builder::cast(TensorId x, DType type) {
  if (type == this->type(x)) return x;
  return map({x}, [type](const auto& v) { return v[0].to(type); });
}

TensorId Builder::reduce(std::vector<TensorId> inputs, AxisSet axes, const Formula& formula) {
  Shape extents;
  for (const TensorId input : inputs) extents = broadcast_shapes(extents, graph_.shape(input));
  std::vector<Access> reads;
  for (const TensorId input : inputs) {
    reads.push_back(broadcast_access(graph_.shape(input), extents.size()));
  }
  return compute(std::move(extents), axes, std::move(reads), std::move(inputs), formula);
}

TensorId Builder::reduce(Fn reduction, TensorId x, AxisSet axes) {
  if (volume(shape(x), axes) == 1) return x;
  return reduce({x}, axes, [=](const auto& v) { return call(reduction, v[0]).to(v[0].type()); });
}

TensorId Builder::matmul(TensorId left, TensorId right) {
  const Shape a = shape(left);
  const Shape b = shape(right);
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    refuse("cannot multiply matrices of shapes {} and {}", to_string(a), to_string(b));
  }
  const Shape a_batch(a.begin(), a.end() - 2);
  const Shape b_batch(b.begin(), b.end() - 2);
  Shape result = broadcast_shapes(a_batch, b_batch);
  const auto rows = static_cast<int32_t>(result.size());
  const int32_t columns = rows + 1;
  const int32_t depth = rows + 2;
  Access a_read = broadcast_access(a_batch, rows);
  Access b_read = broadcast_access(b_batch, rows);
  a_read.dims.insert(a_read.dims.end(), {Index::of(rows), Index::of(depth)});
  b_read.dims.insert(b_read.dims.end(), {Index::of(depth), Index::of(columns)});
  result.insert(result.end(), {a[a.size() - 2], b.back()});
  Shape extents = result;
  extents.push_back(a.back());
  const op::Compute product{extents, AxisSet::of(depth), {a_read, b_read}, op::Product{}};
  return reshape(compute(product, {left, right})[0], result);
}

TensorId Builder::gather(TensorId table, TensorId indices, int axis) {
  const Shape from = shape(table);
  Shape result(from.begin(), from.begin() + axis);
  Access index_read;
  for (const int64_t extent : shape(indices)) {
    index_read.dims.push_back(Index::of(static_cast<int32_t>(result.size())));
    result.push_back(extent);
  }
  result.insert(result.end(), from.begin() + axis + 1, from.end());
  const auto lookup = static_cast<int32_t>(result.size());
  Access table_read;
  for (int dim = 0; dim < rank(table); ++dim) {
    table_read.dims.push_back(Index::of(dim < axis    ? dim
                                        : dim == axis ? lookup
                                                      : dim + rank(indices) - 1));
  }
  Shape extents = result;
  extents.push_back(from[axis]);
  const op::Compute lookup_op{
      extents, AxisSet::of(lookup), {table_read, index_read}, op::Gather{lookup}};
  return reshape(compute(lookup_op, {table, indices})[0], result);
}

std::vector<TensorId> Builder::norm(op::Norm norm, TensorId x, TensorId scale, TensorId bias) {
  require_arithmetic(type(x));
  const Shape full = shape(x);
  require(is_float(type(x)), "cannot normalise {}", name_of(type(x)));
  for (const TensorId operand : {scale, bias}) {
    if (broadcast_shapes(full, shape(operand)) != full || !is_float(type(operand))) {
      refuse("a scale or bias of {}{} does not suit {}", name_of(type(operand)),
             to_string(shape(operand)), to_string(full));
    }
  }
  const TensorInfo statistic{wide_type(type(x)), row_shape(full, norm.axes)};
  std::vector<TensorId> inputs = {x, with_rank(scale, full.size()), with_rank(bias, full.size())};
  return add(norm, std::move(inputs), {{type(x), full}, statistic, statistic});
}

TensorId Builder::softmax(op::Softmax softmax, TensorId x) {
  require_arithmetic(type(x));
  require(is_float(type(x)), "cannot take the softmax of {}", name_of(type(x)));
  return single(softmax, {x}, shape(x));
}

}  // namespace quiltsim
