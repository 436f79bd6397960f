// The operators of detectors that interpolate at computed positions.

#include "compiler/onnx/operators/window.h"

namespace quiltsim {
namespace {

using Tensors = std::vector<TensorId>;

/// Where RoiAlign's samples lie along one axis of the image.
struct RoiAxis {
  double size = 0, bins = 0;
  double ratio = 0;  ///< Samples in a bin, or 0 for about one to a pixel.
  double scale = 1;
  bool half_pixel = false;

  Val start(Val low) const { return widened(low) * scale - (half_pixel ? 0.5 : 0); }
  Val bin(Val low, Val high) const {
    const Val span = start(high) - start(low);
    return (half_pixel ? span : call(Fn::Max, span, 1.0)) / bins;
  }
  Val samples(Val low, Val high) const {
    return ratio > 0 ? widened(low).constant(ratio) : call(Fn::Ceil, bin(low, high));
  }
  /// `v` starts with the region's two edges and a bin's number.
  Val position(const Vals& v, Val sample) const {
    const Val width = bin(v[0], v[1]);
    return start(v[0]) + widened(v[2]) * width +
           (sample + 0.5) * width / call(Fn::Max, samples(v[0], v[1]), 1.0);
  }
  /// What a pixel adds to a sample. One more than a pixel outside the image is zero.
  Val share(Val position, Val pixel) const {
    const Val near = call(Fn::Max, 1 - call(Fn::Abs, clamp(position, 0, size - 1) - pixel), 0.0);
    return select(call(Fn::And, position >= -1, position <= size), near, near.constant(0));
  }
};

class RoiAlign {
 public:
  explicit RoiAlign(Node& node)
      : node_(node),
        builder_(node.builder),
        from_(builder_.shape(node.input_of_rank(0, 4, 4))),
        regions_(builder_.shape(node.input_of_rank(2, 1, 1))[0]),
        bins_{node.integer("output_height", 1), node.integer("output_width", 1)},
        ratio_(node.integer("sampling_ratio", 0)) {
    require(node.shape(1) == Shape{regions_, 4}, "regions of shape {} do not suit {} batch indices",
            to_string(node.shape(1)), regions_);
    require(element_count(bins_) > 0 && element_count(from_) > 0 && ratio_ >= 0,
            "the image, the output or the sampling_ratio is empty");
    // The batch indices are often filled to the regions' length, and have their own padding.
    Lengths& lengths = node.state.lengths;
    length_ = lengths.of(node.input(1));
    edges_ = split(builder_, lengths.filled(node.input(1), {}), 1, Shape(4, 1));
    images_ = lengths.filled(node.input(2), {});
  }

  TensorId run() {
    const bool takes_max = node_.choice("mode", {"avg", "max"}) == "max";
    require(!takes_max || ratio_ > 0, "mode 'max' needs a sampling_ratio above 0");
    const TensorId y = ratio_ > 0 ? by_lookups(takes_max) : by_products();
    return length_ ? node_.state.lengths.opened(y, *length_) : y;
  }

 private:
  RoiAxis axis_of(int axis) {
    const bool half_pixel = node_.choice("coordinate_transformation_mode",
                                         {"half_pixel", "output_half_pixel"}) == "half_pixel" &&
                            (node_.opset >= 16 || node_.has("coordinate_transformation_mode"));
    return {static_cast<double>(from_[2 + axis]), static_cast<double>(bins_[axis]),
            static_cast<double>(ratio_), node_.real("spatial_scale", 1), half_pixel};
  }

  /// A list with an item for each region, along the first of `rank` axes.
  TensorId by_region(TensorId list, int rank) {
    return builder_.reshape(list, joined({regions_}, Shape(rank - 1, 1)));
  }

  /// Picks the four pixels around each sample, as rows of channels. The axes are the region, then
  /// the bin, the sample and the tap for both axes of the image, and then the channel.
  TensorId by_lookups(bool takes_max) {
    constexpr int kRank = 7;
    const DType type = node_.type(0);
    const DType index = index_type(element_count(from_));
    TensorId flat = builder_.cast(by_region(images_, kRank), index);
    Tensors shares;
    for (const int axis : {0, 1}) {
      const RoiAxis line = axis_of(axis);
      const Tensors inputs = {by_region(edges_[1 - axis], kRank),
                              by_region(edges_[3 - axis], kRank),
                              builder_.iota(DType::I32, bins_[axis], 1 + axis, kRank),
                              builder_.iota(DType::I32, ratio_, 3 + axis, kRank),
                              builder_.iota(DType::I32, 2, 5 + axis, kRank)};
      const auto position = [&](const Vals& v) { return line.position(v, widened(v[3])); };
      const auto pixel = [&](const Vals& v) {
        const Val at = position(v);
        return call(Fn::Floor, select(at > 0, call(Fn::Min, at, line.size - 1), at.constant(0))) +
               widened(v[4]);
      };
      const TensorId pixels = builder_.map(
          inputs, [&](const Vals& v) { return call(Fn::Min, pixel(v), line.size - 1).to(index); });
      flat = builder_.map({flat, pixels}, [&](const Vals& v) { return v[0] * line.size + v[1]; });
      const TensorId share = builder_.map(
          inputs, [&](const Vals& v) { return line.share(position(v), pixel(v)).to(type); });
      shares.push_back(unsqueeze(builder_, share, kRank));
    }
    const TensorId rows = builder_.reshape(move_axis(builder_, node_.input(0), 1, 3),
                                           {from_[0] * from_[2] * from_[3], from_[1]});
    const AxisSet taps = AxisSet::first(kRank) - AxisSet::first(3);
    const TensorId y = builder_.reduce(
        {builder_.gather(rows, flat, 0), shares[0], shares[1]}, taps, [&](const Vals& v) {
          const Val term = v[0] * (v[1] * v[2]);
          return takes_max ? call(Fn::ReduceMax, term) : row_mean(term, ratio_ * ratio_);
        });
    return move_axis(builder_, squeeze(builder_, y, taps), 3, 1);
  }

  /// [regions, bins, pixels]: each pixel's share in a bin's mean along one axis. Samples lie over
  /// half a pixel apart, so only a few reach a pixel, however many a bin has.
  TensorId bin_shares(int axis) {
    constexpr int kRank = 4;
    constexpr int64_t kNearSamples = 6;
    const RoiAxis line = axis_of(axis);
    const TensorId shares = builder_.reduce(
        {by_region(edges_[1 - axis], kRank), by_region(edges_[3 - axis], kRank),
         builder_.iota(DType::I32, bins_[axis], 1, kRank),
         builder_.iota(DType::I32, from_[2 + axis], 2, kRank),
         builder_.iota(DType::I32, kNearSamples)},
        AxisSet::of(3), [&](const Vals& v) {
          const Val count = line.samples(v[0], v[1]), pixel = widened(v[3]);
          const Val some = call(Fn::Max, count, 1.0);
          const Val spacing = call(Fn::Max, line.bin(v[0], v[1]) / some, 0.5);
          const Val skipped =
              call(Fn::Floor, (pixel - 1 - line.position(v, pixel.constant(0))) / spacing);
          const Val sample = clamp(call(Fn::Min, skipped, some - 1), 0, kInfinity) + widened(v[4]);
          const Val share = line.share(line.position(v, sample), pixel) / some;
          return call(Fn::ReduceSum, select(sample < count, share, share.constant(0)))
              .to(node_.type(0));
        });
    return squeeze(builder_, shares, AxisSet::of(3));
  }

  /// The number of samples depends on the region, but the mean is still a product along each axis.
  TensorId by_products() {
    const int64_t lines = from_[0] * from_[2];
    // A lookup of the image's own number refuses one that is out of range.
    const TensorId numbers = builder_.iota(DType::I32, from_[0]);
    const TensorId down = builder_.map(
        {unsqueeze(builder_, bin_shares(0), 2), by_region(builder_.gather(numbers, images_, 0), 4),
         unsqueeze(builder_, numbers, 1)},
        [](const Vals& v) { return select(equal(v[1], v[2]), v[0], v[0].constant(0)); });
    const TensorId image = builder_.reshape(builder_.transpose(node_.input(0), {0, 2, 1, 3}),
                                            {lines, from_[1] * from_[3]});
    const TensorId bands = builder_.reshape(
        builder_.matmul(builder_.reshape(down, {regions_, bins_[0], lines}), image),
        {regions_, bins_[0], from_[1], from_[3]});
    const TensorId across = unsqueeze(builder_, builder_.transpose(bin_shares(1), {0, 2, 1}), 1);
    return builder_.transpose(builder_.matmul(bands, across), {0, 2, 1, 3});
  }

  Node& node_;
  Builder& builder_;
  Shape from_;
  int64_t regions_;
  Shape bins_;
  int64_t ratio_;
  std::optional<Length> length_;
  Tensors edges_;
  TensorId images_;
};

/// Where each tap of each window lies along one axis without its offset, as [taps, windows].
TensorId plain_positions(Builder& builder, const Windows& windows, size_t axis) {
  const Shape taps = each(windows, &Window::taps), counts = each(windows, &Window::count);
  const int64_t points = element_count(counts);
  const int64_t tap_stride = row_major_strides(taps)[axis],
                stride = row_major_strides(counts)[axis];
  return table(builder, DType::I32, {element_count(taps), points},
               [=, own = windows[axis]](int64_t k) {
                 const int64_t tap = k / points / tap_stride % own.taps,
                               window = k % points / stride % own.count;
                 return static_cast<double>(window * own.stride + tap * own.dilation - own.before);
               });
}

/// Interpolates the input under each tap, as [batch, offset groups, taps, windows, channels].
TensorId deformed_columns(Node& node, const Windows& windows) {
  Builder& builder = node.builder;
  const Shape from = node.shape(0), counts = each(windows, &Window::count);
  const int64_t groups = node.integer("offset_group", 1), axes = std::ssize(windows);
  const int64_t taps = element_count(each(windows, &Window::taps));
  require(groups > 0 && from[1] % groups == 0 &&
              node.shape(2) == joined({from[0], groups * taps * axes}, counts),
          "offsets of shape {} do not suit the windows with offset_group {}",
          to_string(node.shape(2)), groups);
  const Shape points = {from[0], groups, taps, element_count(counts)};
  const TensorId offsets = builder.reshape(node.input(2), {from[0], groups, taps, axes, points[3]});
  const DType type = node.type(0), index = index_type(element_count(from));
  // Both grow to `points`, and then the corners of the cell around each.
  TensorId flat =
      builder.reshape(builder.iota(index, from[0] * groups), {from[0], groups, 1, 1, 1});
  TensorId shares =
      node.has(4) ? builder.reshape(node.input(4), joined(points, {1})) : builder.scalar(type, 1);
  for (int axis = 0; axis < axes; ++axis) {
    const auto size = static_cast<double>(from[2 + axis]);
    Tensors inputs = {
        unsqueeze(builder, pick(builder, offsets, 3, axis), 4),
        unsqueeze(builder, plain_positions(builder, windows, axis), 2),
        table(builder, DType::I32, {int64_t{1} << axes},
              [axis](int64_t corner) { return static_cast<double>(corner >> axis & 1); }),
        flat};
    const auto position = [](const Vals& v) { return widened(v[0]) + widened(v[1]); };
    const auto pixel = [&](const Vals& v) { return call(Fn::Floor, position(v)) + widened(v[2]); };
    const auto inside = [&](const Vals& v) {
      return call(Fn::And, pixel(v) >= 0, pixel(v) < size);
    };
    flat = builder.map(inputs, [&](const Vals& v) {
      return v[3] * size + select(inside(v), pixel(v), pixel(v).constant(0)).to(index);
    });
    inputs.back() = shares;
    shares = builder.map(inputs, [&](const Vals& v) {
      const Val beyond = position(v) - call(Fn::Floor, position(v));
      const Val share = select(v[2] > 0, beyond, 1 - beyond);
      return v[3] * select(inside(v), share, share.constant(0)).to(type);
    });
  }
  const int64_t channels = from[1] / groups, plane = element_count(part(from, 2));
  const TensorId planes = builder.reshape(node.input(0), {from[0] * groups, channels, plane});
  const TensorId rows =
      builder.reshape(builder.transpose(planes, {0, 2, 1}), {from[0] * groups * plane, channels});
  const TensorId columns =
      builder.reduce({builder.gather(rows, flat, 0), unsqueeze(builder, shares, 5)}, AxisSet::of(4),
                     [&](const Vals& v) { return call(Fn::ReduceSum, v[0] * v[1]).to(type); });
  return squeeze(builder, columns, AxisSet::of(4));
}

ValueList deform_conv(Node& node) {
  Builder& builder = node.builder;
  const Shape from = node.shape(0), filters = node.shape(1);
  const int64_t groups = check_operands(node, from, filters, false);
  const Windows windows = windows_over(node, part(from, 2), part(filters, 2));
  const Shape counts = each(windows, &Window::count);
  const int64_t depth = element_count(part(filters, 1));
  const TensorId columns =
      builder.reshape(move_axis(builder, deformed_columns(node, windows), 4, 2),
                      {from[0], groups, depth, element_count(counts)});
  const TensorId weights = builder.reshape(node.input(1), {groups, filters[0] / groups, depth});
  const TensorId y =
      builder.reshape(builder.matmul(weights, columns), joined({from[0], filters[0]}, counts));
  return node.has(3) ? builder.map(Fn::Add, {y, along(builder, node.input(3), y, 1)}) : y;
}

}  // namespace

Operators region_operators() {
  return {
      {"DeformConv", deform_conv},
      {"RoiAlign", [](Node& node) -> ValueList { return RoiAlign(node).run(); },
       "With a `sampling_ratio` of 0, each region is a product with the whole image, and the mode "
       "must be `avg`"},
  };
}

}  // namespace quiltsim
