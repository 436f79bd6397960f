#include "compiler/onnx/operators/window.h"

namespace quiltsim {
namespace {

/// Keeps the products of strides and dilations with extents inside 64 bits.
constexpr int64_t kMaxStep = 1 << 20;

Shape per_axis(Node& node, std::string_view name, size_t count, int64_t least) {
  const Shape values = node.integers(name, Shape{});
  if (values.empty()) return Shape(count, least);
  require(values.size() == count, "'{}' has {} values, not {}", name, values.size(), count);
  for (const int64_t value : values) {
    require(value >= least && value <= kMaxStep, "'{}' holds {}, outside {} to {}", name, value,
            least, kMaxStep);
  }
  return values;
}

std::string_view auto_pad(Node& node) {
  const auto mode = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  return mode.empty() ? "NOTSET" : mode;
}

Windows read_windows(Node& node, size_t rank, const Shape& kernel) {
  require(kernel.size() == rank, "the kernel has {} spatial axes, but the input has {}",
          kernel.size(), rank);
  require(element_count(kernel) > 0, "the kernel is empty");
  const Shape strides = per_axis(node, "strides", rank, 1);
  const Shape dilations = per_axis(node, "dilations", rank, 1);
  const Shape pads = per_axis(node, "pads", 2 * rank, 0);
  require(auto_pad(node) == "NOTSET" || pads == Shape(2 * rank, 0),
          "both pads and auto_pad are set");
  Windows windows;
  for (size_t k = 0; k < rank; ++k) {
    windows.push_back({0, kernel[k], strides[k], dilations[k], pads[k], pads[rank + k]});
  }
  return windows;
}

void share_padding(Window& window, int64_t total, std::string_view mode) {
  const int64_t half = floor_div(total, 2);
  window.before = mode == "SAME_UPPER" ? half : total - half;
  window.after = total - window.before;
}

}  // namespace

int64_t Window::taps_within(int64_t k, int64_t low, int64_t high) const {
  const auto taps_below = [&](int64_t position) {
    return std::clamp<int64_t>(ceil_div(position + before - k * stride, dilation), 0, taps);
  };
  return taps_below(high) - taps_below(low);
}

Shape each(const Windows& windows, int64_t Window::* field) {
  Shape values;
  for (const Window& window : windows) values.push_back(window.*field);
  return values;
}

int64_t check_operands(Node& node, const Shape& x, const Shape& weights, bool transposed) {
  const int64_t groups = node.integer("group", 1);
  const bool fits = x.size() >= 3 && weights.size() == x.size() && groups > 0 &&
                    weights[0] % groups == 0 && element_count(weights) > 0 &&
                    x[1] == (transposed ? weights[0] : weights[1] * groups);
  require(fits, "weights of shape {} do not suit an input of shape {} with group {}",
          to_string(weights), to_string(x), groups);
  const Shape kernel = part(weights, 2);
  require(node.integers("kernel_shape", kernel) == kernel,
          "kernel_shape differs from the weights' shape {}", to_string(weights));
  return groups;
}

Windows windows_over(Node& node, const Shape& sizes, const Shape& kernel, bool ceil_mode) {
  Windows windows = read_windows(node, sizes.size(), kernel);
  const std::string_view mode = auto_pad(node);
  for (size_t k = 0; k < sizes.size(); ++k) {
    Window& window = windows[k];
    window.size = sizes[k];
    if (mode.starts_with("SAME")) {
      window.count = ceil_div(window.size, window.stride);
      const int64_t covered = (window.count - 1) * window.stride + window.span();
      share_padding(window, std::max<int64_t>(0, covered - window.size), mode);
      continue;
    }
    const int64_t room = window.before + window.size + window.after - window.span();
    window.count = (ceil_mode ? ceil_div(room, window.stride) : floor_div(room, window.stride)) + 1;
    if (ceil_mode && (window.count - 1) * window.stride >= window.before + window.size) {
      --window.count;
    }
    require(window.count > 0 || (window.count == 0 && window.size == 0),
            "a window of {} does not fit a padded axis of {}", window.span(), room + window.span());
  }
  return windows;
}

Windows windows_from(Node& node, const Shape& counts, const Shape& kernel) {
  Windows windows = read_windows(node, counts.size(), kernel);
  const std::string_view mode = auto_pad(node);
  const Shape extra = per_axis(node, "output_padding", counts.size(), 0);
  Shape sizes = node.integers("output_shape", Shape{});
  if (sizes.size() == counts.size() + 2) sizes = part(sizes, 2);
  require(sizes.empty() || sizes.size() == counts.size(), "output_shape has the wrong length");
  for (size_t k = 0; k < counts.size(); ++k) {
    Window& window = windows[k];
    window.count = counts[k];
    const int64_t covered = (window.count - 1) * window.stride + window.span() + extra[k];
    window.size = covered - window.before - window.after;
    if (!sizes.empty() || mode.starts_with("SAME")) {
      window.size = sizes.empty() ? window.count * window.stride : sizes[k];
      // What no window covers goes at the end, as with output_padding.
      share_padding(window, std::max<int64_t>(0, covered - window.size), mode);
    }
  }
  element_count(each(windows, &Window::size));  // Enforces the size limits.
  return windows;
}

}  // namespace quiltsim
