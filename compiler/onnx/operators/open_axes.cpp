#include "compiler/onnx/operators/open_axes.h"

#include "compiler/onnx/operators/sorting.h"

namespace quiltsim {
namespace {

/// An index within `size`, counted from the front; or `beyond`, which the lookup then refuses.
Val checked_index(Val index, Val size, int64_t beyond) {
  size = size.to(index.type());
  index = select(index < 0, index + size, index);
  return select(call(Fn::And, index >= 0, index < size), index,
                index.constant(static_cast<double>(beyond)));
}

}  // namespace

Selection select_flagged(Builder& builder, TensorId flags, int64_t bound) {
  const int64_t size = builder.shape(flags)[0];
  require(index_type(size) == DType::I32, "{} elements are too many to select from", size);
  const TensorId marks = builder.cast(flags, DType::I32);
  const TensorId ranks = accumulated(builder, Fn::ReduceSum, marks, 0);
  // An element that is not flagged adds 0 to the slot of the last one that was.
  const TensorId slots =
      builder.map({ranks}, [](const Vals& v) { return call(Fn::Max, v[0] - 1, 0.0); });
  const TensorId places = builder.map(Fn::Mul, {marks, builder.iota(DType::I32, size)});
  const TensorId none = builder.full(DType::I32, {std::max(bound, kLeastBound)}, 0);
  return {scatter_along(builder, none, slots, places, 0, Fn::ReduceSum),
          pick(builder, ranks, 0, size - 1)};
}

TensorId nonzero_places(Node& node, size_t k) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  const TensorId x = lengths.filled(node.input(k), {});
  // Open views of one tensor can differ in length.
  const TensorId mask = node.input(k);
  TensorId& places =
      node.state.selections[lengths.of(mask) ? mask : node.state.constants.before_reshapes(mask)];
  if (places.valid()) return places;
  const TensorId flags = flatten(builder, builder.cast(x, DType::Bool));
  const Selection found = select_flagged(builder, flags, builder.shape(flags)[0]);
  return places = lengths.opened(found.places, {0, found.count});
}

std::pair<TensorId, TensorId> lookup_operands(Node& node, int axis, int64_t tuple) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  TensorId data = node.input(0), indices = node.input(1);
  if (const auto rows = lengths.of(data);
      rows && rows->axis >= axis && rows->axis < axis + std::max<int64_t>(tuple, 1)) {
    const int64_t bound = node.shape(0)[rows->axis];
    const TensorId columns =
        tuple > 0 ? builder.iota(DType::I32, tuple) : builder.scalar(DType::I32, 0);
    indices = builder.map({indices, lengths.extent(*rows), columns}, [&](const Vals& v) {
      return select(equal(v[2], v[2].constant(rows->axis - axis)), checked_index(v[0], v[1], bound),
                    v[0]);
    });
    data = lengths.padded(data);
  }
  if (const auto length = lengths.of(indices))
    indices = lengths.opened(lengths.filled(indices, {}), *length);
  return {data, indices};
}

TensorId open_prefix(Node& node, TensorId x, int64_t most) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  const std::optional<Length> length = lengths.of(x);
  if (!length || most >= builder.shape(x)[length->axis]) return x;
  return lengths.opened(
      builder.slice(lengths.padded(x), length->axis, 0, std::max(most, kLeastBound)),
      lengths.capped(*length, most));
}

ValueList top_k_open(Node& node, int axis, const Extents& count, bool largest) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  const std::optional<Length> own = lengths.of(node.input(0));
  if (!own || own->axis != axis) refuse_open_axis();
  const int64_t bound = node.shape(0)[axis], most = count.shape[0];
  Length length = count.length ? *count.length : most < bound ? lengths.capped(*own, most) : *own;
  length.axis = axis;
  // Padding sorts last, as equal keys keep their order.
  const TensorId x = lengths.filled(
      node.input(0), identity_of(largest ? Fn::ReduceMax : Fn::ReduceMin, node.type(0)));
  const TensorId indices =
      first_in_order(builder, x, axis, std::clamp(most, kLeastBound, bound), largest);
  const TensorId values = gather_along(builder, lengths.padded(node.input(0)), indices, axis);
  return {lengths.opened(values, length),
          lengths.opened(builder.cast(indices, DType::I64), length)};
}

TensorId scatter_open(Node& node, TensorId data, TensorId indices, TensorId updates, int axis,
                      std::optional<Fn> reduction) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  const std::optional<Length> rows = lengths.of(data);
  if (!lengths.is_open(data, axis) && !lengths.is_open(indices, axis))
    return scatter_along(builder, data, indices, updates, axis, reduction);
  if ((rows && rows->axis != axis) || (lengths.of(updates) && !lengths.is_open(updates, axis)))
    refuse_open_axis();
  // The padding's updates go to one more position, which is then dropped.
  const int64_t bound = builder.shape(data)[axis];
  const TensorId size =
      rows ? lengths.extent(*rows) : builder.scalar(DType::I32, static_cast<double>(bound));
  indices = builder.map({indices, size},
                        [&](const Vals& v) { return checked_index(v[0], v[1], bound + 1); });
  indices = lengths.filled(indices, scalar_of(builder.type(indices), static_cast<double>(bound)));
  const Shape none(builder.rank(data), 0);
  Shape one = none;
  one[axis] = 1;
  const TensorId all = scatter_along(builder, builder.pad(lengths.padded(data), none, one), indices,
                                     lengths.padded(updates), axis, reduction);
  const TensorId result = builder.slice(all, axis, 0, bound);
  return rows ? lengths.opened(result, *rows) : result;
}

TensorId either_open(Node& node, TensorId condition, TensorId if_true, TensorId if_false) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  const std::optional<Length> first = lengths.of(if_true), second = lengths.of(if_false);
  const std::optional<Length> length = first ? first : second;
  if (!length) {
    if (builder.shape(if_true) != builder.shape(if_false)) refuse_open_axis();
    return builder.map(Fn::Select, {condition, if_true, if_false});
  }
  const TensorId open = first ? if_true : if_false;
  Shape empty = builder.shape(open);
  empty[length->axis] = 0;
  if (builder.shape(first ? if_false : if_true) != empty) refuse_open_axis();
  const TensorId count = builder.map({condition, length->count}, [&](const Vals& v) {
    return select(first ? v[0] : call(Fn::Not, v[0]), v[1], v[1].constant(0));
  });
  return lengths.opened(lengths.padded(open), {length->axis, count, length->unit});
}

TensorId concat_open(Node& node, const std::vector<TensorId>& parts, int axis) {
  Builder& builder = node.builder;
  Lengths& lengths = node.state.lengths;
  std::vector<TensorId> wholes;
  for (const TensorId item : parts)
    wholes.push_back(lengths.is_open(item, axis) ? lengths.padded(item) : item);
  const TensorId all = builder.concat(wholes, axis);
  const int64_t room = builder.shape(all)[axis];
  // Each position steps over the padding of the parts before its own.
  const TensorId places = builder.iota(DType::I32, room);
  TensorId sources = places, used = builder.scalar(DType::I32, 0);
  Shape key;
  int64_t offset = 0;
  for (const TensorId item : parts) {
    const int64_t bound = builder.shape(item)[axis];
    sources = builder.map({sources, places, used}, [&](const Vals& v) {
      const Val own = v[1] - v[2] + static_cast<double>(offset);
      return select(v[1] < v[2], v[0], call(Fn::Min, own, static_cast<double>(room - 1)));
    });
    const std::optional<Length> length = lengths.of(item);
    const TensorId extent =
        length ? lengths.extent(*length) : builder.scalar(DType::I32, static_cast<double>(bound));
    used = builder.map(Fn::Add, {used, extent});
    key.insert(key.end(), {length ? length->count.value : -1, length ? length->unit : bound});
    offset += bound;
  }
  return lengths.opened(builder.gather(all, sources, axis),
                        {axis, lengths.shared_count(key, [&] { return used; })});
}

}  // namespace quiltsim
