#include "jobs/calibrate/sample_graphs.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/graph/builder.h"

namespace quiltsim {
namespace {

constexpr int kLayers = 5;
constexpr int64_t kMostElements = int64_t{1} << 22;

class Sampler {
 public:
  Sampler(const Machine& machine, std::uint32_t seed)
      : random_(seed),
        type_(pick({DType::F16, DType::F16, DType::F32})),
        elements_(std::clamp<int64_t>(
            machine.tiles * machine.tile.sram_bytes / pick({1024, 2048, 4096, 8192}), 256,
            kMostElements)) {}

  Graph sample() && {
    const bool images = pick({true, false});
    const int64_t width = channels();
    const int64_t rows = std::max<int64_t>(4, elements_ / width);
    const int64_t batch = pick({1, 1, 2, 4});
    const auto side = std::max<int64_t>(4, std::llround(std::sqrt(rows / batch)));
    TensorId x =
        builder_.input("x", type_, images ? Shape{batch, width, side, side} : Shape{rows, width});
    for (int layer = 0; layer < kLayers; ++layer) {
      builder_.origin = {fmt::format("layer{}", layer), "Sample"};
      x = images ? image_layer(x) : matrix_layer(x);
    }
    builder_.output("y", x);
    return std::move(graph_);
  }

 private:
  /// The standard's distributions differ between libraries; its engines do not.
  template <typename Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[random_() % values.size()];
  }

  int64_t channels() {
    const auto typical = static_cast<int64_t>(std::sqrt(elements_)) / 4;
    return round_up(std::max<int64_t>(1, typical * pick({1, 2, 3, 4, 6, 8}) / 4),
                    pick({4, 16, 16, 32}));
  }

  TensorId weight(const Shape& shape) { return builder_.stored({}, type_, shape); }

  TensorId activate(TensorId x) {
    const Fn fn = pick({Fn::Max, Fn::Max, Fn::Tanh});
    return builder_.map(
        {x}, [fn](const auto& v) { return fn == Fn::Max ? call(fn, v[0], 0.0) : call(fn, v[0]); });
  }

  /// The space is (batch, outputs, rows, columns, inputs, taps, taps).
  TensorId image_layer(TensorId x) {
    enum Kind : std::uint8_t { kConvolution, kDepthwise, kPool };
    const Kind kind = pick({kConvolution, kConvolution, kConvolution, kDepthwise, kPool});
    const Shape from = builder_.shape(x);
    const bool dense = kind == kConvolution;
    const int64_t taps = dense ? pick({1, 1, 3}) : 3;
    const int64_t stride = from[2] >= 8 ? pick({1, 1, 1, 2}) : 1;
    const int64_t side = ceil_div(from[2], stride);
    const Shape to = {from[0], dense ? channels() : from[1], side, side};
    const Shape extents = {to[0], to[1], side, side, dense ? from[1] : 1, taps, taps};
    const AxisSet reduced = AxisSet::first(extents.size()) - AxisSet::first(to.size());
    const auto window = [&](int axis) {
      return Index::of(axis) * stride + Index::of(axis + 3) + -(taps / 2);
    };
    const Access image{{Index::of(0), Index::of(dense ? 4 : 1), window(2), window(3)}};
    if (kind == kPool) {
      const auto largest = [](const auto& v) { return call(Fn::ReduceMax, v[0]); };
      return builder_.reshape(builder_.compute(extents, reduced, {image}, {x}, largest), to);
    }
    const Access filters{{Index::of(1), Index::of(4), Index::of(5), Index::of(6)}};
    const TensorId weights = weight({to[1], extents[4], taps, taps});
    const auto sums =
        builder_.compute({extents, reduced, {image, filters}, op::Product{}}, {x, weights});
    return activate(builder_.reshape(sums[0], to));
  }

  TensorId matrix_layer(TensorId x) {
    enum Kind : std::uint8_t { kLinear, kSoftmax, kNorm, kJoin };
    const Kind kind = pick({kLinear, kLinear, kLinear, kLinear, kSoftmax, kNorm, kJoin});
    const int64_t width = builder_.shape(x)[1];
    if (kind == kSoftmax) return builder_.softmax({AxisSet::of(1)}, x);
    if (kind == kJoin) return builder_.concat({x, weight(builder_.shape(x))}, 1);
    if (kind == kLinear) return activate(builder_.matmul(x, weight({width, channels()})));
    const TensorId scale = weight({1, width});
    return builder_.norm({AxisSet::of(1), 1e-5}, x, scale, weight({1, width}))[0];
  }

  std::mt19937 random_;
  DType type_;
  int64_t elements_;  ///< Of a typical activation.
  Graph graph_;
  Builder builder_{graph_};
};

}  // namespace

Graph sample_graph(const Machine& machine, std::uint32_t seed) {
  return Sampler(machine, seed).sample();
}

}  // namespace quiltsim
