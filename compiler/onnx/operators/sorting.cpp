#include "compiler/onnx/operators/sorting.h"

#include <utility>

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

/// Rows of this length compare every pair, however many they are.
constexpr int64_t kShortRow = 64;
/// Narrowing a row down to some groups pays if it leaves at most this share.
constexpr int64_t kLeastNarrowing = 2;
constexpr int64_t kLargestGroup = 16;

/// Both are [rows, length]. Within a row, equal keys are ordered by their distinct positions.
struct Items {
  TensorId keys, positions;
};

class Sorter {
 public:
  Sorter(Builder& builder, bool descending, int64_t few_pairs)
      : builder_(builder), descending_(descending), few_pairs_(few_pairs) {}

  /// Gives [rows, count] positions.
  TensorId first(TensorId keys, int64_t count) {
    const Shape shape = builder_.shape(keys);
    const int64_t group = std::min(kLargestGroup, shape[1] / (kLeastNarrowing * count));
    if (group >= 2 && !has_few_pairs(shape)) return sorted(best_groups(keys, count, group), count);
    return sorted({keys, builder_.broadcast(positions(builder_, keys, 1), shape)}, count);
  }

 private:
  bool has_few_pairs(const Shape& shape) const {
    return shape[1] <= kShortRow || shape[1] <= few_pairs_ / element_count(shape);
  }

  Val precedes(Val key, Val position, Val other_key, Val other_position) const {
    return select(equal(key, other_key), position < other_position,
                  descending_ ? other_key < key : key < other_key);
  }

  /// Padding comes last: it has the last key of all, and later positions than any element.
  TensorId padded(TensorId keys, int64_t length) {
    const Fn best = descending_ ? Fn::ReduceMax : Fn::ReduceMin;
    return builder_.pad(keys, {0, 0}, {0, length - builder_.shape(keys)[1]},
                        identity_of(best, builder_.type(keys)));
  }

  /// The first `count` elements lie in the `count` groups whose own best come first.
  Items best_groups(TensorId keys, int64_t count, int64_t size) {
    const int64_t rows = builder_.shape(keys)[0];
    const int64_t groups = ceil_div(builder_.shape(keys)[1], size);
    const TensorId grouped = builder_.reshape(padded(keys, groups * size), {rows, groups, size});
    const TensorId bests =
        builder_.reduce(descending_ ? Fn::ReduceMax : Fn::ReduceMin, grouped, AxisSet::of(2));
    const TensorId chosen = first(builder_.reshape(bests, {rows, groups}), count);

    const Access group_read{{Index::of(0), Index::of(3), Index::of(2)}};
    const op::Compute lookup{{rows, count, size, groups},
                             AxisSet::of(3),
                             {group_read, Access::identity(2)},
                             op::Gather{3}};
    const TensorId members = builder_.compute(lookup, {grouped, chosen})[0];
    const DType type = index_type(groups * size);
    const TensorId places = builder_.map(
        {unsqueeze(builder_, chosen, 2), builder_.iota(type, size)},
        [&](const Vals& v) { return v[0].to(type) * static_cast<double>(size) + v[1]; });
    return {builder_.reshape(members, {rows, count * size}),
            builder_.reshape(places, {rows, count * size})};
  }

  TensorId sorted(const Items& items, int64_t count) {
    return has_few_pairs(builder_.shape(items.keys))
               ? by_counting(items, count)
               : builder_.slice(by_network(items), 1, 0, count);
  }

  /// An element's place is the number of others that precede it.
  TensorId by_counting(const Items& items, int64_t count) {
    const auto own = [&](TensorId tensor) { return unsqueeze(builder_, tensor, 2); };
    const auto others = [&](TensorId tensor) { return unsqueeze(builder_, tensor, 1); };
    const int64_t rows = builder_.shape(items.keys)[0];
    const DType type = builder_.type(items.positions);
    const TensorId places = builder_.reduce(
        {others(items.keys), others(items.positions), own(items.keys), own(items.positions)},
        AxisSet::of(2), [&](const Vals& v) {
          return call(Fn::ReduceSum, precedes(v[0], v[1], v[2], v[3]).to(type));
        });
    const TensorId found = builder_.reduce(
        {builder_.iota(builder_.type(places), count, 1, 3), builder_.transpose(places, {0, 2, 1}),
         others(items.positions)},
        AxisSet::of(2), [](const Vals& v) {
          return call(Fn::ReduceMax, select(equal(v[0], v[1]), v[2], v[2].constant(0)));
        });
    return builder_.reshape(found, {rows, count});
  }

  /// Batcher's bitonic network, in the form whose comparisons all point the same way.
  TensorId by_network(Items items) {
    const Shape shape = builder_.shape(items.keys);
    const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<size_t>(shape[1])));
    const DType type = builder_.type(items.positions);
    items = {padded(items.keys, length),
             builder_.pad(items.positions, {0, 0}, {0, length - shape[1]},
                          identity_of(Fn::ReduceMin, type))};
    for (int64_t run = 1; run < length; run *= 2) {
      for (int64_t distance = run; distance >= 1; distance /= 2)
        items = exchange(items, {shape[0], length / (2 * distance), 2, distance}, distance == run);
    }
    return builder_.reshape(items.positions, {shape[0], length});
  }

  /// Orders each element of a block's first half with one of its second: at the same place there,
  /// or at the `mirrored` one. `space` is [rows, blocks, 2, a half's length].
  Items exchange(const Items& items, const Shape& space, bool mirrored) {
    const Access own = Access::identity(space.size());
    Access partner = own;
    partner.dims[2] = Index::of(2) * -1 + 1;
    if (mirrored) partner.dims[3] = Index::of(3) * -1 + (space[3] - 1);
    const TensorId keys = builder_.reshape(items.keys, space);
    const TensorId places = builder_.reshape(items.positions, space);
    const TensorId is_second = builder_.constant(Tensor::of_integers(DType::Bool, {2}, {0, 1}));
    const std::vector<TensorId> inputs = {keys, places, keys, places, is_second};

    Expr expr;
    Vals v;
    for (int32_t k = 0; k < std::ssize(inputs); ++k)
      v.push_back(Val::load(expr, k, builder_.type(inputs[k])));
    const Val stays = call(Fn::Xor, precedes(v[0], v[1], v[2], v[3]), v[4]);
    expr.results = {{select(stays, v[0], v[2]).node()}, {select(stays, v[1], v[3]).node()}};
    const std::vector<TensorId> results = builder_.compute(
        {space, {}, {own, own, partner, partner, Access{{Index::of(2)}}}, expr}, inputs);
    return {results[0], results[1]};
  }

  Builder& builder_;
  bool descending_;
  int64_t few_pairs_;
};

}  // namespace

TensorId first_in_order(Builder& builder, TensorId x, int axis, int64_t count, bool descending,
                        int64_t few_pairs) {
  const int last = builder.rank(x) - 1;
  x = move_axis(builder, x, axis, last);
  Shape shape = builder.shape(x);
  const int64_t length = std::exchange(shape[last], count);
  TensorId found;
  if (element_count(shape) == 0) {
    found = builder.stored({}, index_type(length), shape);
  } else {
    x = builder.reshape(x, {element_count(shape) / count, length});
    if (is_float(builder.type(x))) {
      x = builder.map({x}, [](const Vals& v) {
        return call(Fn::Detach, select(call(Fn::IsNan, v[0]), v[0].constant(kInfinity), v[0]));
      });
    }
    found = builder.reshape(Sorter(builder, descending, few_pairs).first(x, count), shape);
  }
  return move_axis(builder, found, last, axis);
}

}  // namespace quiltsim
