#include "compiler/graph/adjoint.h"
#include "compiler/onnx/operators/window.h"

namespace quiltsim {
namespace {

/// The iteration space of a convolution, and of its transpose. The filters' first axis goes with
/// the tensor that has an element per window, and their second with the one under the windows.
struct Convolution {
  Convolution(int64_t batch, int64_t groups, const Shape& filter_shape, const Windows& windows) {
    const auto add_axis = [&](int64_t extent) {
      require(extents.size() < kMaxRank, "the convolution needs more than {} axes", kMaxRank);
      extents.push_back(extent);
      return static_cast<int32_t>(extents.size() - 1);
    };
    const int64_t per_group = filter_shape[0] / groups;
    const Index sample = Index::of(add_axis(batch));
    if (groups > 1) group = Index::of(add_axis(groups));
    const Index filter = group * per_group + Index::of(add_axis(per_group));
    per_window.dims = {sample, filter};
    const auto first_window = static_cast<int32_t>(extents.size());
    for (const Window& window : windows)
      per_window.dims.push_back(Index::of(add_axis(window.count)));
    const size_t first_reduced = extents.size();
    channel = Index::of(add_axis(filter_shape[1]));
    covered.dims = {sample, group * filter_shape[1] + channel};
    filters.dims = {filter, channel};
    for (int32_t k = 0; k < std::ssize(windows); ++k) {
      const int32_t tap = add_axis(windows[k].taps);
      covered.dims.push_back(windows[k].position(first_window + k, tap));
      filters.dims.push_back(Index::of(tap));
    }
    reduced = axes_from(first_reduced, extents.size());
  }

  Shape extents;
  AxisSet reduced;
  Index group, channel;
  Access per_window, covered, filters;
};

TensorId add_bias(Node& node, TensorId y) {
  if (!node.has(2)) return y;
  return node.builder.map(Fn::Add, {y, along(node.builder, node.input(2), y, 1)});
}

/// An axis with both a stride and a dilation is transposed one tap, or one window, at a time.
void allow_for_cases(Node& node, const Windows& windows) {
  int64_t cases = 1;
  for (const Window& window : windows) {
    if (window.stride > 1 && window.dilation > 1) cases *= std::min(window.taps, window.count);
  }
  constexpr int64_t kOpsPerCase = 6;
  node.state.spend(cases * kOpsPerCase);
}

ValueList conv_transpose(Node& node) {
  const Shape x = node.shape(0);
  const Shape weights = node.shape(1);
  const int64_t groups = check_operands(node, x, weights, true);
  const Windows windows = windows_from(node, part(x, 2), part(weights, 2));
  allow_for_cases(node, windows);
  const Convolution space(x[0], groups, weights, windows);
  const Shape sizes = each(windows, &Window::size);
  // Groups get a dimension of their own, so that each dimension of the target has an inverse.
  Access target = space.covered;
  target.dims[1] = space.channel;
  target.dims.insert(target.dims.begin() + 1, space.group);
  const TensorId y =
      sum_into(node.builder, {space.extents, {}, {space.per_window, space.filters}, op::Product{}},
               {node.input(0), node.input(1)}, target, joined({x[0], groups, weights[1]}, sizes));
  return add_bias(node, node.builder.reshape(y, joined({x[0], groups * weights[1]}, sizes)));
}

/// The iteration space of a pool: batch, channel, windows, taps.
struct Pool {
  explicit Pool(Node& node) : builder(node.builder), x(node.input_of_rank(0, 3)) {
    const Shape from = node.shape(0);
    windows =
        windows_over(node, part(from, 2), node.integers("kernel_shape"), node.flag("ceil_mode"));
    result = joined(part(from, 0, 2), each(windows, &Window::count));
    extents = joined(result, each(windows, &Window::taps));
    require(extents.size() <= kMaxRank, "the pool needs more than {} axes", kMaxRank);
    read = Access::identity(2);
    const auto rank = static_cast<int32_t>(windows.size());
    for (int32_t k = 0; k < rank; ++k)
      read.dims.push_back(windows[k].position(2 + k, 2 + rank + k));
  }

  /// The formula's first value is the input under the window.
  TensorId reduce(const Formula& formula, std::vector<Access> reads = {},
                  std::vector<TensorId> inputs = {}) const {
    reads.insert(reads.begin(), read);
    inputs.insert(inputs.begin(), x);
    const AxisSet taps = axes_from(result.size(), extents.size());
    return builder.reshape(builder.compute(extents, taps, reads, inputs, formula), result);
  }

  Builder& builder;
  TensorId x;
  Windows windows;
  Shape result, extents;
  Access read;
};

/// The flat position in the input of each window's first maximum.
TensorId argmax_of(const Pool& pool, TensorId maxima, bool column_major) {
  Builder& builder = pool.builder;
  const Shape sizes = each(pool.windows, &Window::size);
  const int64_t plane = element_count(sizes);
  Access place_read{{pool.read.dims.begin() + 2, pool.read.dims.end()}};
  place_read.fill = identity_of(Fn::ReduceMin, index_type(plane));
  const TensorId places = builder.reshape(builder.iota(index_type(plane), plane), sizes);
  const TensorId first = pool.reduce(
      [](const Vals& v) {
        return call(Fn::ReduceMin, select(reaches(v[0], v[1]), v[2], v[2].constant(kInfinity)));
      },
      {Access::identity(pool.result.size()), place_read}, {maxima, places});
  const TensorId planes = builder.reshape(builder.iota(DType::I64, pool.result[0] * pool.result[1]),
                                          row_shape(pool.result, axes_from(2, pool.result.size())));
  return builder.map({planes, first}, [&](const Vals& v) {
    Val place = v[1].to(DType::I64);
    if (!column_major) return v[0] * static_cast<double>(plane) + place;
    Val flat = v[0];
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
      const auto extent = static_cast<double>(*size);
      flat = flat * extent + call(Fn::TruncMod, place, extent);
      place = place / extent;
    }
    return flat;
  });
}

ValueList max_pool(Node& node) {
  Pool pool(node);
  pool.read.fill = identity_of(Fn::ReduceMax, node.type(0));
  const TensorId maxima = pool.reduce([](const Vals& v) { return call(Fn::ReduceMax, v[0]); });
  const bool column_major = node.flag("storage_order");
  if (!node.wants(1)) return maxima;
  return {maxima, argmax_of(pool, maxima, column_major)};
}

ValueList average_pool(Node& node) {
  const Pool pool(node);
  const bool counts_padding = node.flag("count_include_pad");
  const auto counted = [counts_padding](const Window& window, int64_t k) {
    return counts_padding ? window.taps_within(k, -window.before, window.size + window.after)
                          : window.taps_within(k, 0, window.size);
  };
  const auto is_whole = [&](const Window& window) {
    return counted(window, 0) == window.taps && counted(window, window.count - 1) == window.taps;
  };
  if (std::ranges::all_of(pool.windows, is_whole)) {
    const int64_t taps = element_count(each(pool.windows, &Window::taps));
    return pool.reduce([&](const Vals& v) { return row_mean(v[0], taps); });
  }
  const Shape counts = part(pool.result, 2);
  const TensorId divisors =
      table(node.builder, DType::I32, counts, [counted, windows = pool.windows](int64_t flat) {
        int64_t taps = 1;
        for (auto window = windows.rbegin(); window != windows.rend(); ++window) {
          taps *= counted(*window, flat % window->count);
          flat /= window->count;
        }
        return static_cast<double>(std::max<int64_t>(taps, 1));
      });
  return pool.reduce(
      [](const Vals& v) {
        const Val total = call(Fn::ReduceSum, v[0]);
        return (total / v[1].to(total.type())).to(v[0].type());
      },
      {broadcast_access(counts, pool.result.size())}, {divisors});
}

ValueList lp_pool(Node& node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  return Pool(node).reduce([&](const Vals& v) { return row_norm(v[0], p); });
}

ValueList max_unpool(Node& node) {
  Builder& builder = node.builder;
  const Shape from = builder.shape(node.input_of_rank(0, 3));
  const Windows windows = windows_from(node, part(from, 2), node.integers("kernel_shape"));
  const Shape shape =
      node.has(2) ? node.integers(2) : joined(part(from, 0, 2), each(windows, &Window::size));
  const TensorId zeros = builder.full(node.type(0), {element_count(shape)}, 0);
  const TensorId indices = flatten(builder, node.input(1));
  return builder.reshape(
      scatter_along(builder, zeros, indices, flatten(builder, node.input(0)), 0, std::nullopt),
      shape);
}

ValueList columns_to_image(Node& node) {
  Builder& builder = node.builder;
  const Shape from = builder.shape(node.input_of_rank(0, 3, 3));
  const Shape sizes = node.integers(1);
  const Shape kernel = node.integers(2);
  element_count(sizes);  // Enforces the size limits.
  const Windows windows = windows_over(node, sizes, kernel);
  allow_for_cases(node, windows);
  const Shape leading = {from[0], from[1] / element_count(kernel)};
  const Shape extents = joined(joined(leading, kernel), each(windows, &Window::count));
  const TensorId columns = builder.reshape(node.input(0), extents);
  Access target = Access::identity(2);
  const auto rank = static_cast<int32_t>(windows.size());
  for (int32_t k = 0; k < rank; ++k)
    target.dims.push_back(windows[k].position(2 + rank + k, 2 + k));
  Expr copy;
  copy.results.push_back({Val::load(copy, 0, node.type(0)).node()});
  return sum_into(builder, {extents, {}, {Access::identity(extents.size())}, copy}, {columns},
                  target, joined(leading, sizes));
}

}  // namespace

TensorId convolve(Node& node, TensorId x, TensorId weights) {
  Builder& builder = node.builder;
  const Shape from = builder.shape(x);
  const Shape filters = builder.shape(weights);
  const int64_t groups = check_operands(node, from, filters, false);
  const Windows windows = windows_over(node, part(from, 2), part(filters, 2));
  const Convolution space(from[0], groups, filters, windows);
  const TensorId y =
      builder.compute({space.extents, space.reduced, {space.covered, space.filters}, op::Product{}},
                      {x, weights})[0];
  return builder.reshape(y, joined({from[0], filters[0]}, each(windows, &Window::count)));
}

Operators window_operators() {
  return {
      {"AveragePool", marked(Idiom::AveragePool, average_pool)},
      {"Col2Im", columns_to_image},
      {"Conv",
       [](Node& node) -> ValueList {
         return add_bias(node, convolve(node, node.input(0), node.input(1)));
       }},
      {"ConvTranspose", conv_transpose,
       "`SAME` padding gives the input's size times the stride, also when the kernel is narrower "
       "than the stride"},
      {"LpPool", marked(Idiom::LpPool, lp_pool)},
      {"MaxPool", marked(Idiom::MaxPool, max_pool)},
      {"MaxUnpool", max_unpool, "Indices address the output's shape, as in onnxruntime"},
  };
}

}  // namespace quiltsim
