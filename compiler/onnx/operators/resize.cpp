// Resize works one axis at a time, from tables of taps that the host computes.

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

struct Method {
  std::string_view mode = "nearest";
  std::string_view coordinates = "asymmetric";
  std::string_view rounding = "floor";
  double cubic = -0.75;
  bool excludes_outside = false;
  bool antialias = false;
  double outside_value = 0;
};

/// Runtimes place samples in fp32, and a position just below a whole number would round down.
double in_fp32(double value) { return static_cast<float>(value); }

struct Axis {
  Method method;
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
  double start = 0;  ///< Of the region, as a share of the axis.
  double end = 1;

  bool crops() const { return method.coordinates == "tf_crop_and_resize"; }

  /// Where output position k lies on the input.
  double source(int64_t k) const {
    const std::string_view rule = method.coordinates;
    const auto x = static_cast<double>(k);
    const auto last = static_cast<double>(from - 1);
    const auto steps = static_cast<double>(to - 1);
    if (rule == "asymmetric") return in_fp32(x / scale);
    if (rule == "align_corners") return to == 1 ? 0 : x * last / steps;
    if (crops()) {
      return in_fp32(to == 1 ? (start + end) * last / 2
                             : (start + x * (end - start) / steps) * last);
    }
    const double centre = in_fp32((x + 0.5) / scale);
    if (rule == "tf_half_pixel_for_nn") return centre;
    if (rule == "pytorch_half_pixel" && to == 1) return 0;
    const double lost = rule == "half_pixel_symmetric" ? last + 1 - (steps + 1) / scale : 0;
    return centre - 0.5 + lost / 2;
  }

  double inside(double position) const {
    return std::clamp(position, 0.0, static_cast<double>(from - 1));
  }

  double nearest(int64_t k) const {
    const double x = source(k);
    return inside(method.rounding == "floor"               ? std::floor(x)
                  : method.rounding == "ceil"              ? std::ceil(x)
                  : method.rounding == "round_prefer_ceil" ? std::floor(x + 0.5)
                                                           : std::ceil(x - 0.5));
  }

  /// Below 1 where the filter is widened against aliasing.
  double sharpness() const { return method.antialias ? std::min(scale, 1.0) : 1; }
  int64_t radius() const {
    return static_cast<int64_t>(std::ceil((method.mode == "cubic" ? 2 : 1) / sharpness()));
  }
  double tap(int64_t k, int64_t t) const {
    return std::floor(source(k)) + static_cast<double>(t + 1 - radius());
  }

  double weight(int64_t k, int64_t t) const {
    if (method.excludes_outside && tap(k, t) != inside(tap(k, t))) return 0;
    const double distance = std::abs(tap(k, t) - source(k)) * sharpness();
    if (method.mode != "cubic") return std::max(0.0, 1 - distance);
    return distance <= 1  ? near_cubic(distance, method.cubic)
           : distance < 2 ? far_cubic(distance, method.cubic)
                          : 0;
  }

  /// [to, taps], with rows that sum to 1.
  Tensor weights() const {
    const int64_t taps = 2 * radius();
    Tensor all(DType::F64, {to, taps});
    for (int64_t k = 0; k < to; ++k) {
      double total = 0;
      for (int64_t t = 0; t < taps; ++t) total += weight(k, t);
      for (int64_t t = 0; t < taps && total != 0; ++t)
        all.set(k * taps + t, {weight(k, t) / total});
    }
    return all;
  }

  bool only_repeats() const {
    const int64_t times = to / from;
    if (scale != static_cast<double>(times) || to % from != 0 || crops()) return false;
    if (times == 1) return method.coordinates != "tf_half_pixel_for_nn";
    // The other rules repeat with each input element, and never step back.
    return method.mode == "nearest" && method.coordinates != "align_corners" &&
           (from == 1 || (nearest(times - 1) == 0 && nearest(times) == 1));
  }
};

TensorId interpolate(Builder& builder, TensorId x, int axis, const Axis& plan) {
  const DType index = index_type(plan.from);
  if (plan.method.mode == "nearest") {
    return builder.gather(
        x, table(builder, index, {plan.to}, [plan](int64_t k) { return plan.nearest(k); }), axis);
  }
  const DType type = builder.type(x);
  require(is_float(type), "only floats can be interpolated");
  const int64_t taps = 2 * plan.radius();
  const Shape shape = {plan.to, taps};
  const TensorId sources = table(builder, index, shape, [plan, taps](int64_t k) {
    return plan.inside(plan.tap(k / taps, k % taps));
  });
  const TensorId weights =
      builder.reshape(builder.stored({.source = [plan] { return plan.weights(); }}, type, shape),
                      joined(shape, Shape(builder.rank(x) - axis - 1, 1)));
  const AxisSet summed = AxisSet::of(axis + 1);
  const TensorId y =
      builder.reduce({builder.gather(x, sources, axis), weights}, summed,
                     [&](const Vals& v) { return call(Fn::ReduceSum, v[0] * v[1]).to(type); });
  return squeeze(builder, y, summed);
}

TensorId resample(Builder& builder, TensorId x, const std::vector<Axis>& plans) {
  for (int axis = 0; axis < std::ssize(plans); ++axis) {
    const Axis& plan = plans[axis];
    if (plan.to == 0) {
      x = builder.slice(x, axis, 0, 0);
      continue;
    }
    require(plan.from > 0, "an empty axis cannot grow");
    if (plan.only_repeats()) {
      x = repeat(builder, x, axis, plan.to / plan.from, true);
    } else if (plan.to != plan.from || plan.scale != 1 || plan.start != 0 || plan.end != 1) {
      x = interpolate(builder, x, axis, plan);
    }
  }
  for (int axis = 0; axis < std::ssize(plans); ++axis) {
    const Axis& plan = plans[axis];
    if (std::min(plan.start, plan.end) >= 0 && std::max(plan.start, plan.end) <= 1) continue;
    const TensorId inside = table(builder, DType::Bool, {plan.to}, [plan](int64_t k) {
      return plan.source(k) == plan.inside(plan.source(k)) ? 1.0 : 0.0;
    });
    x = builder.map({along(builder, inside, x, axis), x}, [&](const Vals& v) {
      return select(v[0], v[1], v[1].constant(plan.method.outside_value));
    });
  }
  return x;
}

std::vector<Axis> unchanged(Node& node, const Method& method) {
  std::vector<Axis> plans;
  for (const int64_t extent : node.shape(0)) plans.push_back({method, extent, extent});
  return plans;
}

void set_scale(Axis& plan, double scale, double bias = 0) {
  const double size = std::floor(in_fp32(static_cast<double>(plan.from) * scale + bias));
  require(scale > 0 && size <= kMaxElements, "a scale is {}", scale);
  plan.scale = scale;
  plan.to = static_cast<int64_t>(size);
}

void set_scales(const std::vector<Axis*>& plans, const std::vector<double>& scales) {
  require(scales.size() == plans.size(), "{} scales are given for {} axes", scales.size(),
          plans.size());
  for (size_t k = 0; k < plans.size(); ++k) {
    if (scales[k] != 1) set_scale(*plans[k], scales[k]);
  }
}

void set_sizes(const std::vector<Axis*>& plans, const Shape& sizes, std::string_view policy) {
  require(sizes.size() == plans.size(), "{} sizes are given for {} axes", sizes.size(),
          plans.size());
  element_count(sizes);  // Enforces the size limits.
  std::vector<double> scales;
  for (size_t k = 0; k < plans.size(); ++k) {
    plans[k]->to = sizes[k];
    plans[k]->scale =
        static_cast<double>(sizes[k]) / static_cast<double>(std::max<int64_t>(plans[k]->from, 1));
    scales.push_back(plans[k]->scale);
  }
  if (policy == "stretch") return;
  for (Axis* plan : plans) {
    set_scale(*plan, policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales),
              0.5);
  }
}

std::vector<Axis*> chosen_axes(Node& node, std::vector<Axis>& plans) {
  std::vector<Axis*> chosen;
  for (const int64_t axis : node.integers("axes", all_axes(plans.size()))) {
    chosen.push_back(&plans[axis_in(axis, std::ssize(plans))]);
  }
  return chosen;
}

/// Also Resize at opset 10.
ValueList upsample(Node& node) {
  Method method;
  if (node.choice("mode", {"nearest", "linear", "bilinear"}) != "nearest") method.mode = "linear";
  std::vector<Axis> plans = unchanged(node, method);
  std::vector<double> scales;
  if (node.has("height_scale")) {
    scales = {1, 1, node.real("height_scale", 1), node.real("width_scale", 1)};
  } else {
    scales = node.has(1) ? node.value(1).reals() : node.get<std::vector<double>>("scales");
  }
  set_scales(chosen_axes(node, plans), scales);
  // These versions leave rounding open. This is onnxruntime's.
  for (Axis& plan : plans) plan.method.rounding = plan.scale < 1 ? "ceil" : "floor";
  return resample(node.builder, node.input(0), plans);
}

Method method_of(Node& node) {
  return {node.choice("mode", {"nearest", "linear", "cubic"}),
          node.choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          node.real("cubic_coeff_a", -0.75),
          node.flag("exclude_outside"),
          node.flag("antialias"),
          node.real("extrapolation_value", 0)};
}

ValueList resize(Node& node) {
  if (node.opset < 11) return upsample(node);
  std::vector<Axis> plans = unchanged(node, method_of(node));
  const std::vector<Axis*> chosen = chosen_axes(node, plans);
  const auto is_given = [&](size_t k) { return node.has(k) && element_count(node.shape(k)) > 0; };
  if (is_given(1) && !chosen.empty() && chosen[0]->crops()) {
    const std::vector<double> region = node.value(1).reals();
    require(region.size() == 2 * chosen.size(), "the region has {} values", region.size());
    for (size_t k = 0; k < chosen.size(); ++k) {
      chosen[k]->start = region[k];
      chosen[k]->end = region[chosen.size() + k];
    }
  }
  const std::string_view policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool has_scales = is_given(2);
  require(has_scales != is_given(3), "it needs either scales or sizes");
  if (has_scales) {
    set_scales(chosen, node.value(2).reals());
  } else {
    set_sizes(chosen, node.integers(3), policy);
  }
  return resample(node.builder, node.input(0), plans);
}

}  // namespace

Operators resize_operators() {
  return {{"Resize", resize,
           "Integers take only `nearest`. `align_corners` uses the output's whole size, as "
           "onnxruntime and PyTorch do"},
          {"Upsample", upsample}};
}

}  // namespace quiltsim
