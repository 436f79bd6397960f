#include "compiler/onnx/operators/open_axes.h"

namespace quiltsim {
namespace {

/// What the keys of shared counts start with.
enum CountKind : std::uint8_t { Prefix, Joined };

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
  TensorId& places = node.state.selections[node.state.constants.before_reshapes(node.input(k))];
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
    const auto bound = static_cast<double>(node.shape(0)[rows->axis]);
    const TensorId columns =
        tuple > 0 ? builder.iota(DType::I32, tuple) : builder.scalar(DType::I32, 0);
    indices = builder.map({indices, lengths.extent(*rows), columns}, [&](const Vals& v) {
      const Val size = v[1].to(v[0].type());
      const Val index = select(v[0] < 0, v[0] + size, v[0]);
      // The lookup refuses the bound, as it does any index that is out of range.
      const Val checked =
          select(call(Fn::And, index >= 0, index < size), index, index.constant(bound));
      return select(equal(v[2], v[2].constant(rows->axis - axis)), checked, v[0]);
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
  const TensorId count =
      lengths.shared_count({Prefix, length->count.value, length->unit, most}, [&] {
        return builder.map({lengths.extent(*length)}, [&](const Vals& v) {
          return call(Fn::Min, v[0], static_cast<double>(most));
        });
      });
  return lengths.opened(
      builder.slice(lengths.padded(x), length->axis, 0, std::max(most, kLeastBound)),
      {length->axis, count});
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
  Shape key = {Joined};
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
