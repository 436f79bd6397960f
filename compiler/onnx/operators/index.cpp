#include "compiler/onnx/operators/open_axes.h"

namespace quiltsim {
namespace {

void require_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "index {} is outside {} to {}", index, -size, size - 1);
}

TensorId index_input(Node& node, size_t k) {
  require(!is_float(node.type(k)) && node.type(k) != DType::Bool,
          "indices must be integers, not {}", name_of(node.type(k)));
  return node.input(k);
}

/// A view, if the indices are evenly spaced.
std::optional<TensorId> gather_as_slice(Node& node, int axis) {
  const Shape from = node.shape(0);
  Shape indices = node.integers(1);
  for (int64_t& index : indices) {
    require_index(index, from[axis]);
    index = floor_mod(index, from[axis]);
  }
  if (indices.empty()) return std::nullopt;
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const auto uneven = [step](int64_t left, int64_t right) { return right - left != step; };
  if (step == 0 || std::ranges::adjacent_find(indices, uneven) != indices.end())
    return std::nullopt;
  return node.builder.reshape(
      node.builder.slice(node.input(0), axis, indices[0], std::ssize(indices), step),
      joined(joined(part(from, 0, axis), node.shape(1)), part(from, axis + 1)));
}

ValueList gather(Node& node) {
  const int axis = node.axis(0);
  const TensorId indices = index_input(node, 1);
  if (node.state.constants.is_literal(indices) &&
      !node.state.lengths.is_open(node.input(0), axis)) {
    if (const auto view = gather_as_slice(node, axis)) return *view;
  }
  const auto [data, safe] = lookup_operands(node, axis);
  return node.builder.gather(data, safe, axis);
}

ValueList gather_elements(Node& node) {
  index_input(node, 1);
  const auto [data, indices] = lookup_operands(node, node.axis(0));
  return gather_along(node.builder, data, indices, node.axis(0));
}

void require_within(const Shape& indices, const Shape& data, int axis) {
  bool fits = indices.size() == data.size();
  for (size_t dim = 0; fits && dim < data.size(); ++dim) {
    fits = static_cast<int>(dim) == axis || indices[dim] <= data[dim];
  }
  require(fits, "indices of shape {} do not suit data of shape {}", to_string(indices),
          to_string(data));
}

/// Turns the tuples on the last axis of `indices` into row-major positions within `shape`. A tuple
/// that is out of range gives a position that is, so that the lookup still refuses it.
TensorId flat_positions(Builder& builder, TensorId indices, const Shape& shape) {
  const int last = builder.rank(indices) - 1;
  std::vector<TensorId> coordinates;
  for (int64_t k = 0; k < std::ssize(shape); ++k)
    coordinates.push_back(pick(builder, indices, last, k));
  if (shape.size() == 1) return coordinates[0];
  return builder.map(coordinates, [&](const Vals& v) {
    Val flat = v[0].to(DType::I64).constant(0);
    Val valid = equal(flat, flat);
    for (size_t k = 0; k < v.size(); ++k) {
      const auto size = static_cast<double>(shape[k]);
      const Val index = select(v[k] < 0, v[k] + size, v[k]).to(DType::I64);
      valid = call(Fn::And, valid, call(Fn::And, index >= 0, index < size));
      flat = flat * size + index;
    }
    return select(valid, flat, flat.constant(static_cast<double>(element_count(shape))));
  });
}

/// How many axes each index tuple of GatherND or ScatterND addresses.
int64_t tuple_size(Node& node, int64_t batch_axes) {
  index_input(node, 1);
  const int64_t size = node.builder.shape(node.input_of_rank(1, 1)).back();
  require(batch_axes >= 0 && batch_axes < node.rank(1) && size > 0 &&
              batch_axes + size <= node.rank(0) &&
              part(node.shape(0), 0, batch_axes) == part(node.shape(1), 0, batch_axes),
          "indices of shape {} do not suit data of shape {}", to_string(node.shape(1)),
          to_string(node.shape(0)));
  return size;
}

ValueList gather_nd(Node& node) {
  Builder& builder = node.builder;
  const int64_t batch_axes = node.integer("batch_dims", 0);
  const int64_t end = batch_axes + tuple_size(node, batch_axes);
  const Shape from = node.shape(0);
  const Shape addressed = part(from, batch_axes, end);
  const auto [source, tuples] =
      lookup_operands(node, static_cast<int>(batch_axes), end - batch_axes);
  const TensorId flat = flat_positions(builder, tuples, addressed);
  const int64_t batches = element_count(part(from, 0, batch_axes));
  const int64_t count = element_count(part(builder.shape(flat), batch_axes));
  const int64_t width = element_count(part(from, end));
  const TensorId data = builder.reshape(source, {batches, element_count(addressed), width});
  const TensorId indices =
      builder.broadcast(builder.reshape(flat, {batches, count, 1}), {batches, count, width});
  return builder.reshape(gather_along(builder, data, indices, 1),
                         joined(builder.shape(flat), part(from, end)));
}

std::optional<Fn> scatter_reduction(Node& node) {
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return std::nullopt;
  return name == "add"   ? Fn::ReduceSum
         : name == "mul" ? Fn::ReduceProduct
         : name == "max" ? Fn::ReduceMax
                         : Fn::ReduceMin;
}

ValueList scatter_elements(Node& node) {
  return scatter_open(node, node.input(0), index_input(node, 1), node.input(2), node.axis(0),
                      scatter_reduction(node));
}

ValueList scatter_nd(Node& node) {
  Builder& builder = node.builder;
  const int64_t end = tuple_size(node, 0);
  if (end > 1 && node.state.lengths.is_open(node.input(0), 0)) refuse_open_axis();
  const Shape from = node.shape(0);
  const TensorId flat = flat_positions(builder, node.input(1), part(from, 0, end));
  const Shape expected = joined(builder.shape(flat), part(from, end));
  require(node.shape(2) == expected, "the updates have shape {}, not {}", to_string(node.shape(2)),
          to_string(expected));
  const int64_t count = element_count(builder.shape(flat));
  const int64_t width = element_count(part(from, end));
  const TensorId result =
      scatter_open(node, builder.reshape(node.input(0), {element_count(part(from, 0, end)), width}),
                   builder.broadcast(builder.reshape(flat, {count, 1}), {count, width}),
                   builder.reshape(node.input(2), {count, width}), 0, scatter_reduction(node));
  return builder.reshape(result, from);
}

ValueList one_hot(Node& node) {
  Builder& builder = node.builder;
  const int rank = node.rank(0) + 1;
  const int axis = axis_in(node.integer("axis", -1), rank);
  const int64_t depth = node.integer(1);
  const TensorId off_on = builder.reshape(node.input(2), {2});
  const bool wraps = node.opset >= 11;
  return builder.map(
      {unsqueeze(builder, node.input(0), axis), builder.iota(DType::I64, depth, axis, rank),
       pick(builder, off_on, 0, 0), pick(builder, off_on, 0, 1)},
      [&](const Vals& v) {
        Val index = v[0].to(DType::I64);
        if (wraps) index = select(index < 0, index + static_cast<double>(depth), index);
        return select(equal(index, v[1]), v[3], v[2]);
      });
}

ValueList triangle(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = node.input_of_rank(0, 2);
  const auto diagonal = static_cast<double>(node.has(1) ? node.integer(1) : 0);
  const bool upper = node.flag("upper", true);
  const int rows = node.rank(0) - 2;
  return builder.map(
      {x, positions(builder, x, rows), positions(builder, x, rows + 1)}, [&](const Vals& v) {
        const Val offset = v[2] - v[1];
        return select(upper ? offset >= diagonal : offset <= diagonal, v[0], v[0].constant(0));
      });
}

ValueList reverse_sequence(Node& node) {
  const TensorId x = node.input_of_rank(0, 2);
  const int time = axis_in(node.integer("time_axis", 0), 2);
  const int batch = axis_in(node.integer("batch_axis", 1), 2);
  require(time != batch, "time_axis and batch_axis are the same");
  return reverse_prefixes(node.builder, x, along(node.builder, index_input(node, 1), x, batch),
                          time);
}

Shape nonzero_positions(const Tensor& tensor) {
  Shape found;
  const std::vector<double> values = tensor.reals();
  for (int64_t k = 0; k < tensor.size(); ++k) {
    if (values[k] != 0) found.push_back(k);
  }
  return found;
}

/// Whether what input k selects is only known when the program runs.
bool selects_later(Node& node, size_t k) {
  const ImportState& state = node.state;
  return !state.options.training && !state.fixes_selections && node.rank(k) > 0 &&
         element_count(node.shape(k)) > 0 && node.state.constants.needs_inputs(node.input(k));
}

ValueList nonzero_later(Node& node) {
  Builder& builder = node.builder;
  const auto column = [&](const Shape& values) {
    return builder.constant(Tensor::of_integers(DType::I32, {node.rank(0), 1}, values));
  };
  const TensorId places = unsqueeze(builder, nonzero_places(node, 0), 0);
  if (node.rank(0) == 1) return builder.cast(places, DType::I64);
  return builder.map(
      {places, column(row_major_strides(node.shape(0))), column(node.shape(0))},
      [](const Vals& v) { return call(Fn::TruncMod, v[0] / v[1], v[2]).to(DType::I64); });
}

ValueList nonzero(Node& node) {
  if (selects_later(node, 0)) return nonzero_later(node);
  const Shape found = nonzero_positions(node.value(0));
  const Shape shape = node.shape(0);
  const Shape strides = row_major_strides(shape);
  const int64_t count = std::ssize(found);
  return table(node.builder, DType::I64, {std::ssize(shape), count}, [=](int64_t k) {
    const int64_t coordinate = found[k % count] / strides[k / count] % shape[k / count];
    return static_cast<double>(coordinate);
  });
}

ValueList compress(Node& node) {
  Builder& builder = node.builder;
  const TensorId x = node.has("axis") ? node.input(0) : flatten(builder, node.input(0));
  const int axis = node.has("axis") ? node.axis(0) : 0;
  if (selects_later(node, 1)) {
    Lengths& lengths = node.state.lengths;
    node.input_of_rank(1, 1, 1);
    return builder.gather(lengths.is_open(x, axis) ? lengths.padded(x) : x, nonzero_places(node, 1),
                          axis);
  }
  const Shape kept = nonzero_positions(node.value(1));
  if (!kept.empty()) require_index(kept.back(), builder.shape(x)[axis]);
  return builder.gather(
      x, builder.constant(Tensor::of_integers(DType::I64, {std::ssize(kept)}, kept)), axis);
}

/// Reduces the updates that each element of `shape` gets. One with none gets the identity.
TensorId collect(Builder& builder, TensorId updates, TensorId indices, const Shape& shape, int axis,
                 Fn reduction) {
  const Shape from = builder.shape(indices);
  const auto source = static_cast<int32_t>(from.size());
  Shape extents = joined(from, {from[axis]});
  extents[axis] = shape[axis];
  Access read = Access::identity(from.size());
  read.dims[axis] = Index::of(source);
  const TensorId rows =
      builder.compute({extents, AxisSet::of(source), {read, read}, op::Scatter{axis, reduction}},
                      {updates, indices})[0];
  Shape missing;
  for (size_t dim = 0; dim < shape.size(); ++dim) missing.push_back(shape[dim] - extents[dim]);
  return builder.pad(squeeze(builder, rows, AxisSet::of(source)), Shape(shape.size(), 0), missing,
                     identity_of(reduction, builder.type(updates)));
}

}  // namespace

TensorId gather_along(Builder& builder, TensorId data, TensorId indices, int axis) {
  const Shape shape = builder.shape(indices);
  require_within(shape, builder.shape(data), axis);
  const auto lookup = static_cast<int32_t>(shape.size());
  Access data_read = Access::identity(shape.size());
  data_read.dims[axis] = Index::of(lookup);
  const op::Compute compute{joined(shape, {builder.shape(data)[axis]}),
                            AxisSet::of(lookup),
                            {data_read, Access::identity(shape.size())},
                            op::Gather{lookup}};
  return builder.reshape(builder.compute(compute, {data, indices})[0], shape);
}

TensorId scatter_along(Builder& builder, TensorId data, TensorId indices, TensorId updates,
                       int axis, std::optional<Fn> reduction) {
  const Shape shape = builder.shape(data);
  const Shape from = builder.shape(indices);
  require_within(from, shape, axis);
  require(builder.shape(updates) == from, "the updates have shape {}, but the indices {}",
          to_string(builder.shape(updates)), to_string(from));
  if (element_count(from) == 0) return data;
  require(shape[axis] > 0, "cannot index an empty axis");
  if (reduction) {
    return builder.map(combiner_of(*reduction),
                       {data, collect(builder, updates, indices, shape, axis, *reduction)});
  }
  const TensorId order = builder.broadcast(positions(builder, indices, axis), from);
  const TensorId winner = collect(builder, order, indices, shape, axis, Fn::ReduceMax);
  const TensorId safe =
      builder.map({winner}, [](const Vals& v) { return call(Fn::Max, v[0], 0.0); });
  Shape missing(shape.size(), 0);
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    if (dim != axis) missing[dim] = shape[dim] - from[dim];
  }
  updates = builder.pad(updates, Shape(shape.size(), 0), missing);
  return builder.map({winner, data, gather_along(builder, updates, safe, axis)},
                     [](const Vals& v) { return select(v[0] < 0, v[1], v[2]); });
}

TensorId reverse_prefixes(Builder& builder, TensorId x, TensorId lengths, int axis) {
  const TensorId sources = builder.map({positions(builder, x, axis), lengths}, [](const Vals& v) {
    const Val length = v[1].to(v[0].type());
    return select(v[0] < length, length - 1 - v[0], v[0]);
  });
  return gather_along(builder, x, builder.broadcast(sources, builder.shape(x)), axis);
}

Operators index_operators() {
  constexpr std::string_view kOpen =
      "Of computed values, it gives an [open length](models.md#lengths-that-depend-on-values)";
  return {
      {"Compress", compress, kOpen},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"NonZero", nonzero, kOpen},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"Trilu", triangle},
  };
}

}  // namespace quiltsim
