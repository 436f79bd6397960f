#include "end_to_end/random_graph.h"

#include <algorithm>
#include <numeric>

#include "compiler/graph/adjoint.h"

namespace quiltsim {
namespace {

constexpr int64_t kMostElements = 3000;
constexpr int64_t kMostPoints = 60'000;
/// Every whole number up to this is an fp16.
constexpr double kExact = 2048;

bool is_unsigned(DType type) { return name_of(type)[0] == 'u'; }

}  // namespace

RandomGraph::RandomGraph(Dice& dice, Kind kind)
    : dice_(dice),
      smooth_(kind == Kind::Smooth),
      usual_(smooth_ || dice.one_in(2) ? DType::F32 : DType::F16) {
  values_.push_back(fresh(usual_, shape(dice_.between(1, 4))));
  if (kind == Kind::OneConvolution) {
    builder_.begin("conv", "Conv");
    send(convolution().id, true);
    return;
  }
  for (int64_t left = dice_.between(1, 9); left > 0; --left) {
    builder_.begin(fmt::format("op{}", left), "Random");
    Value made = any_op();
    if (element_count(builder_.shape(made.id)) == 0) send(made.id, true);
    if (dice_.one_in(5) || left == 1) send(made.id, true);
    values_.push_back(within(made, 40));
  }
  builder_.begin("assign", "Random");
  std::vector<TensorId> next;
  for (const Value& held : variables_) {
    const Value value = shaped(builder_.type(held.id), builder_.shape(held.id));
    next.push_back(within(value, held.bound).id);
    // Nothing may read a variable after its Assign, not even another Assign.
    if (std::ranges::count(variables_, view_roots(graph)[next.back()], &Value::id) != 0)
      next.back() = builder_.map({next.back()}, [](const auto& v) { return v[0]; });
  }
  for (size_t k = 0; k < next.size(); ++k) builder_.assign(variables_[k].id, next[k]);
}

NamedTensors RandomGraph::feed() {
  NamedTensors tensors;
  for (const auto& [name, info, range] : feeds_)
    tensors[name] = numbers(info.type, info.shape, range);
  return tensors;
}

int64_t RandomGraph::extent() {
  return dice_.pick<int64_t>({1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 70, 200});
}

Shape RandomGraph::shape(int64_t rank) {
  Shape result(rank);
  do {
    std::ranges::generate(result, [&] { return extent(); });
  } while (element_count(result) > kMostElements);
  return result;
}

DType RandomGraph::type() {
  using enum DType;
  if (smooth_ || !dice_.one_in(4)) return usual_;
  return dice_.pick<DType>({F16, F32, I8, U8, I16, U16, I32, U32, I64, U64});
}

AxisSet RandomGraph::axes(Value x) {
  return {static_cast<std::uint32_t>(dice_.between(1, (1 << builder_.rank(x.id)) - 1))};
}

Tensor RandomGraph::numbers(DType type, const Shape& shape, Interval range) {
  if (smooth_ && is_float(type)) return random_tensor(dice_.engine, type, shape);
  std::vector<int64_t> values(element_count(shape));
  for (int64_t& value : values)
    value = dice_.between(is_unsigned(type) ? 0 : range.low, range.high);
  return Tensor::of_integers(type, shape, values);
}

RandomGraph::Value RandomGraph::fresh(DType type, const Shape& shape, Interval range) {
  const std::string name = fmt::format("t{}", graph.tensors.size());
  const auto bound = static_cast<double>(std::max(-range.low, range.high));
  if (dice_.one_in(2)) {
    feeds_.push_back({name, {type, shape}, range});
    return {builder_.input(name, type, shape), bound};
  }
  const Tensor value = numbers(type, shape, range);
  if (dice_.one_in(4)) return {builder_.constant(value), bound};
  return {builder_.stored({name, source_of(value)}, type, shape), bound};
}

RandomGraph::Value RandomGraph::earlier(int64_t least_rank, int64_t most_rank) {
  for (auto value = values_.rbegin(); value != values_.rend(); ++value) {
    const int64_t count = element_count(builder_.shape(value->id));
    const int rank = builder_.rank(value->id);
    if (rank >= least_rank && rank <= most_rank && count > 0 && count <= kMostElements &&
        !dice_.one_in(3))
      return *value;
  }
  return fresh(type(), shape(dice_.between(least_rank, std::min<int64_t>(4, most_rank))));
}

RandomGraph::Value RandomGraph::shaped(DType type, const Shape& shape) {
  if (dice_.one_in(3) || poisoned_) return fresh(type, shape);
  Value x = earlier();
  if (builder_.type(x.id) != type) {
    // Negative numbers have no meaning as unsigned ones.
    x = within(x, 100);
    if (is_unsigned(type)) x.id = builder_.map(Fn::Abs, {x.id});
    x.id = builder_.cast(x.id, type);
  }
  const int64_t have = element_count(builder_.shape(x.id));
  const int64_t wanted = element_count(shape);
  if (have < wanted && dice_.one_in(2)) return fresh(type, shape);
  if (have != wanted) {
    const int64_t all = round_up(wanted, have);
    x.id = builder_.broadcast(builder_.reshape(x.id, {have}), {all / have, have});
    x.id = builder_.slice(builder_.reshape(x.id, {all}), 0, dice_.between(0, all - wanted), wanted);
  }
  return {builder_.reshape(x.id, shape), x.bound};
}

RandomGraph::Value RandomGraph::within(Value x, double bound) {
  if (x.bound <= bound || (smooth_ && x.bound <= 4)) return x;
  if (smooth_)
    return {builder_.map({x.id}, [&](auto& v) { return call(Fn::Sin, v[0] * (4 / x.bound)); }), 1};
  const double modulus = std::clamp(std::floor(bound) + 1, 2.0, 5.0);
  return {builder_.map({x.id}, [&](auto& v) { return call(Fn::TruncMod, v[0], modulus); }),
          modulus - 1};
}

void RandomGraph::send(TensorId tensor, bool exact) {
  builder_.output(fmt::format("{}{}", exact && !smooth_ ? "exact" : "near", graph.ops.size()),
                  tensor);
}

RandomGraph::Value RandomGraph::reshape(Value x) {
  int64_t left = element_count(builder_.shape(x.id));
  Shape result;
  for (int64_t cuts = dice_.between(0, 3); cuts > 0; --cuts) {
    Shape divisors;
    for (int64_t divisor = 1; divisor <= left; ++divisor) {
      if (left % divisor == 0) divisors.push_back(divisor);
    }
    result.push_back(dice_.pick(divisors));
    left /= result.back();
  }
  if (left > 1) result.push_back(left);
  return {builder_.reshape(x.id, result), x.bound};
}

RandomGraph::Value RandomGraph::slice(Value x) {
  for (int axis = 0; axis < builder_.rank(x.id); ++axis) {
    if (dice_.one_in(2)) continue;
    const int64_t size = builder_.shape(x.id)[axis];
    const auto step = dice_.pick<int64_t>({1, 1, 1, 2, 3, -1, -1, -2});
    const int64_t skipped = dice_.between(0, size / 2);
    const int64_t most = ceil_div(size - skipped, std::abs(step));
    const int64_t count = dice_.one_in(60) ? 0 : dice_.between(ceil_div(most, 2), most);
    x.id = builder_.slice(x.id, axis, step > 0 ? skipped : size - 1 - skipped, count, step);
  }
  return x;
}

RandomGraph::Value RandomGraph::pad(Value x) {
  Shape before, after;
  for (const int64_t size : builder_.shape(x.id)) {
    before.push_back(dice_.one_in(2) ? 0 : dice_.between(size > 1 ? -1 : 0, 3));
    after.push_back(dice_.one_in(2) ? 0 : dice_.between(0, 2));
  }
  const Tensor fill = numbers(builder_.type(x.id), {}, {0, 1});
  return {builder_.pad(x.id, before, after, fill.at(0)), std::max(1.0, x.bound)};
}

RandomGraph::Value RandomGraph::concat(Value x) {
  if (builder_.rank(x.id) == 0) return x;
  const auto axis = static_cast<int>(dice_.between(0, builder_.rank(x.id) - 1));
  std::vector<TensorId> parts = {x.id};
  for (int64_t left = dice_.between(1, 3); left > 0; --left) {
    Shape part = builder_.shape(x.id);
    part[axis] = dice_.between(0, part[axis] + 1);
    const Value other = dice_.one_in(4) ? x : shaped(builder_.type(x.id), part);
    parts.insert(parts.begin() + dice_.between(0, std::ssize(parts)), other.id);
    x.bound = std::max(x.bound, other.bound);
  }
  return {builder_.concat(parts, axis), x.bound};
}

RandomGraph::Value RandomGraph::view(Value x) {
  Shape size = builder_.shape(x.id);
  if (element_count(size) == 0 || element_count(size) > kMostElements || size.size() > 4) return x;
  switch (dice_.between(0, 8)) {
    case 0:
    case 1:
      return reshape(x);
    case 2:
    case 3: {
      std::vector<int> order;
      for (int dim = 0; dim < std::ssize(size); ++dim)
        order.insert(order.begin() + dice_.between(0, dim), dim);
      return {builder_.transpose(x.id, order), x.bound};
    }
    case 4:
      std::ranges::replace(size, 1, dice_.between(1, 3));
      if (dice_.one_in(2)) size.insert(size.begin(), dice_.between(1, 3));
      return {builder_.broadcast(x.id, size), x.bound};
    case 5:
      return pad(x);
    case 6:
      return concat(x);
    default:
      return slice(x);
  }
}

RandomGraph::Value RandomGraph::elementwise() {
  const Value x = earlier();
  Shape size = builder_.shape(x.id);
  if (dice_.one_in(2)) {
    for (int64_t& dim : size) dim = dice_.one_in(2) ? 1 : dim;
    size.erase(size.begin(), size.begin() + dice_.between(0, std::ssize(size)));
  }
  const Value y = dice_.one_in(8) ? x : shaped(builder_.type(x.id), size);
  const double larger = std::max(x.bound, y.bound);
  if (!smooth_ && dice_.one_in(5)) {
    const Value less = {builder_.map(Fn::Less, {x.id, y.id}), 1};
    if (dice_.one_in(2)) return {builder_.map(Fn::Select, {less.id, y.id, x.id}), larger};
    return {builder_.cast(dice_.one_in(2) ? slice(reshape(less)).id : less.id, type()), 1};
  }
  if (dice_.one_in(3)) return {builder_.map(Fn::Mul, {x.id, y.id}), x.bound * y.bound};
  const Fn fn = smooth_ ? Fn::Add : dice_.pick<Fn>({Fn::Add, Fn::Add, Fn::Max, Fn::Min});
  return {builder_.map(fn, {x.id, y.id}), x.bound + y.bound};
}

RandomGraph::Value RandomGraph::reduction() {
  Value x = earlier(1);
  const AxisSet over = axes(x);
  const auto count = static_cast<double>(volume(builder_.shape(x.id), over));
  const bool sums = smooth_ || (count <= kExact && dice_.one_in(2));
  if (sums) x = within(x, kExact / count);
  const Fn fn = sums ? Fn::ReduceSum : dice_.pick<Fn>({Fn::ReduceMax, Fn::ReduceMin});
  const Value row = {builder_.reduce(fn, x.id, over), x.bound * (sums ? count : 1)};
  if (dice_.one_in(2)) return row;
  const Value small = within(row, 40);
  return {builder_.map(Fn::Add, {x.id, small.id}), x.bound + small.bound};
}

RandomGraph::Value RandomGraph::matmul() {
  const Value x = within(earlier(2, 4), 4);
  Shape size = builder_.shape(x.id);
  const int64_t depth = size.back();
  const int64_t columns = std::min(extent(), kMostPoints / element_count(size));
  size.resize(dice_.one_in(2) ? size.size() - 2 : 0);
  size.insert(size.end(), {columns, depth});
  const Value y = within(shaped(builder_.type(x.id), size), 2);
  if (static_cast<double>(depth) * x.bound * y.bound > kExact) return x;
  std::vector<int> order(size.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[size.size() - 2], order.back());
  TensorId right = builder_.transpose(y.id, order);
  if (dice_.one_in(2)) right = builder_.reshape(y.id, builder_.shape(right));
  return {builder_.matmul(x.id, right), static_cast<double>(depth) * x.bound * y.bound};
}

RandomGraph::Value RandomGraph::convolution() {
  const auto rank = dice_.pick<int32_t>({1, 2, 2, 2, 3});
  const int64_t groups = dice_.one_in(2) ? 1 : dice_.pick<int64_t>({2, 3, 4, 8, 13});
  const bool depthwise = groups > 1 && dice_.one_in(2);
  const int64_t filters = depthwise ? dice_.between(1, 2) : extent();
  const int64_t channels = depthwise ? 1 : extent();
  // The axes are: sample, group, filter, channel, then a window and a tap for each dimension.
  Shape space = {dice_.between(1, 3), groups, filters, channels};
  Shape image = {space[0], groups, channels}, result = {space[0], groups, filters};
  Shape weights = {groups, filters, channels};
  Access covered{{Index::of(0), Index::of(1), Index::of(3)}};
  Access per_window = Access::identity(3);
  Access kernel{{Index::of(1), Index::of(2), Index::of(3)}};
  AxisSet summed = AxisSet::of(3);
  const Shape spacings = dice_.one_in(2) ? Shape{1} : Shape{1, 1, 2, 3};
  for (int32_t window = 4; window < 4 + 2 * rank; window += 2) {
    const int64_t count = dice_.between(1, 24 / rank), taps = dice_.between(1, 6 - rank);
    const auto stride = dice_.pick(spacings);
    const auto dilation = dice_.pick(spacings);
    const int64_t before = dice_.between(0, taps - 1);
    space.insert(space.end(), {count, taps});
    image.push_back(std::max<int64_t>(
        1, (count - 1) * stride + (taps - 1) * dilation - before + dice_.between(-1, 2)));
    result.push_back(count);
    weights.push_back(taps);
    covered.dims.push_back(Index::of(window) * stride + Index::of(window + 1) * dilation + -before);
    per_window.dims.push_back(Index::of(window));
    kernel.dims.push_back(Index::of(window + 1));
    summed.add(window + 1);
  }
  const bool transposed = dice_.one_in(3);
  const int64_t terms = volume(space, summed) / channels * (transposed ? filters : channels);
  if (element_count(space) > kMostPoints || element_count(image) > 4 * kMostElements || terms > 500)
    return convolution();
  const Value x = within(shaped(usual_, transposed ? result : image), 2);
  const TensorId w = fresh(usual_, weights).id;
  const double bound = 4 * static_cast<double>(terms);
  if (transposed) {
    const op::Compute product{space, {}, {per_window, kernel}, op::Product{}};
    return {sum_into(builder_, product, {x.id, w}, covered, image), bound};
  }
  const TensorId y =
      builder_.compute({space, summed, {covered, kernel}, op::Product{}}, {x.id, w})[0];
  result.erase(result.begin() + 1);
  result[1] *= groups;
  return {builder_.reshape(y, result), bound};
}

RandomGraph::Value RandomGraph::pool() {
  const Value x = within(earlier(1, 4), 4);
  Shape space = builder_.shape(x.id);
  const auto rank = static_cast<int>(space.size());
  Access read = Access::identity(rank);
  for (auto dim = static_cast<int32_t>(dice_.between(std::max(0, rank - 2), rank - 1)); dim < rank;
       ++dim) {
    const int64_t stride = dice_.between(1, 3), taps = dice_.between(1, 4);
    const int64_t dilation = dice_.between(1, 2);
    read.dims[dim] = Index::of(dim) * stride +
                     Index::of(static_cast<int32_t>(space.size())) * dilation +
                     -dice_.between(0, taps - 1);
    space[dim] = ceil_div(space[dim], stride);
    space.push_back(taps);
  }
  const AxisSet taps = AxisSet::first(space.size()) - AxisSet::first(rank);
  const Fn fn = smooth_ || dice_.one_in(2) ? Fn::ReduceSum : Fn::ReduceMax;
  const TensorId y = builder_.compute(space, taps, {read}, {x.id},
                                      [&](auto& v) { return call(fn, v[0]).to(v[0].type()); });
  space.resize(rank);
  return {builder_.reshape(y, space), 16 * x.bound};
}

RandomGraph::Value RandomGraph::gather() { return look_up(earlier(1, 3)); }

RandomGraph::Value RandomGraph::look_up(Value x) {
  const auto axis = static_cast<int>(dice_.between(0, builder_.rank(x.id) - 1));
  const int64_t size = builder_.shape(x.id)[axis];
  Shape count = shape(dice_.between(0, 2));
  if (element_count(count) * element_count(builder_.shape(x.id)) > kMostPoints) count = {2};
  const Value indices =
      fresh(dice_.pick<DType>({DType::I32, DType::I64}), count, {-size, size - 1});
  return {builder_.gather(x.id, reshape(indices).id, axis), x.bound};
}

RandomGraph::Value RandomGraph::scatter() {
  const Value x = within(earlier(1, 3), 1);
  Shape space = builder_.shape(x.id);
  const auto rank = static_cast<int>(space.size());
  const auto axis = static_cast<int>(dice_.between(0, rank - 1));
  const int64_t count = space[axis];
  const int64_t size = std::min(extent(), kMostPoints / element_count(space));
  if (count > kExact) return x;
  const Shape index_shape =
      dice_.one_in(2) ? space : row_shape(space, AxisSet::first(rank) - AxisSet::of(axis));
  const TensorId indices =
      builder_.broadcast(fresh(DType::I64, index_shape, {-size, size - 1}).id, space);
  Access read = Access::identity(rank);
  read.dims[axis] = Index::of(rank);
  space[axis] = size;
  space.push_back(count);
  const Fn fn = smooth_ || dice_.one_in(2) ? Fn::ReduceSum : Fn::ReduceMax;
  TensorId y = builder_.compute({space, AxisSet::of(rank), {read, read}, op::Scatter{axis, fn}},
                                {x.id, indices})[0];
  // A position that nothing names has the lowest value.
  if (fn == Fn::ReduceMax) y = builder_.map({y}, [](auto& v) { return call(Fn::Max, v[0], 0.0); });
  return {y, static_cast<double>(count) * x.bound};
}

RandomGraph::Value RandomGraph::normalise() {
  const Value x = within(earlier(1), 4);
  const DType type = builder_.type(x.id);
  if (!is_float(type)) return x;
  std::vector<TensorId> results;
  if (dice_.one_in(2)) {
    results = {builder_.softmax({axes(x), dice_.one_in(2)}, x.id)};
  } else {
    const Shape size = row_shape(builder_.shape(x.id), axes(x));
    const TensorId scale = fresh(type, size).id, bias = fresh(type, size).id;
    results = builder_.norm({axes(x), 0.1, !dice_.one_in(3)}, x.id, scale, bias);
  }
  if (smooth_) return {results[0], 10};
  for (const TensorId result : results) {
    if (!dice_.one_in(3)) send(dice_.one_in(2) ? result : slice(reshape({result})).id, false);
  }
  return x;
}

RandomGraph::Value RandomGraph::logic() {
  const Value x = earlier(1, 3);
  const TensorId other = shaped(builder_.type(x.id), builder_.shape(x.id)).id;
  Value truth = {builder_.map(Fn::Less, {x.id, other}), 1};
  if (dice_.one_in(2)) truth = look_up(truth);
  if (dice_.one_in(2) && builder_.rank(truth.id) > 0) {
    const auto fn = dice_.pick<Fn>({Fn::ReduceMin, Fn::ReduceMax});
    truth.id = builder_.reduce(fn, truth.id, axes(truth));
  }
  if (dice_.one_in(2))
    truth.id =
        builder_.concat({builder_.reshape(truth.id, {element_count(builder_.shape(truth.id))}),
                         fresh(DType::Bool, {extent()}, {0, 1}).id},
                        0);
  send(truth.id, true);
  return {builder_.cast(truth.id, type()), 1};
}

/// Infinities and NaN must reach the results that they belong to, and no others.
RandomGraph::Value RandomGraph::poison() {
  const Value x = within(earlier(2, 4), 4);
  if (!is_float(builder_.type(x.id))) return x;
  const TensorId mostly_finite =
      builder_.map({x.id}, [](auto& v) { return select(v[0] > 1.5, v[0] / (v[0] * 0.0), v[0]); });
  const std::vector<Value> kept = values_;
  poisoned_ = true;
  values_ = {{mostly_finite, x.bound}};
  using G = RandomGraph;
  send((this->*dice_.pick<Value (G::*)()>(
                   {&G::matmul, &G::pool, &G::gather, &G::reduction, &G::elementwise}))()
           .id,
       true);
  values_ = kept;
  poisoned_ = false;
  return x;
}

RandomGraph::Value RandomGraph::variable() {
  const Value like = earlier();
  const DType type = builder_.type(like.id);
  const Shape size = builder_.shape(like.id);
  const std::string name = fmt::format("v{}", variables_.size());
  variables_.push_back(
      {builder_.stored({name, source_of(numbers(type, size, {-2, 2}))}, type, size), 40});
  return variables_.back();
}

RandomGraph::Value RandomGraph::any_op() {
  using G = RandomGraph;
  if (dice_.one_in(4)) {
    Value x = earlier();
    for (int64_t left = dice_.between(1, 4); left > 0; --left) x = view(x);
    return x;
  }
  if (!smooth_ && dice_.one_in(8)) return dice_.one_in(2) ? logic() : poison();
  const auto make = dice_.pick<Value (G::*)()>(
      {&G::elementwise, &G::elementwise, &G::elementwise, &G::reduction, &G::matmul, &G::matmul,
       &G::convolution, &G::convolution, &G::pool, &G::gather, &G::scatter, &G::normalise,
       smooth_ ? &G::matmul : &G::variable});
  return (this->*make)();
}

}  // namespace quiltsim
