#pragma once

#include "compiler/onnx/operators/common.h"

namespace quiltsim {

/// How a kernel slides along one spatial axis. Window k's tap t lies at
/// k * stride + t * dilation - before, on an axis of `size` elements.
struct Window {
  int64_t size = 0;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  int64_t count = 0;  ///< Of windows.

  int64_t span() const { return (taps - 1) * dilation + 1; }
  Index position(int32_t window_axis, int32_t tap_axis) const {
    return Index::of(window_axis) * stride + Index::of(tap_axis) * dilation + -before;
  }
  /// How many taps of window k lie in low <= position < high.
  int64_t taps_within(int64_t k, int64_t low, int64_t high) const;
};
using Windows = std::vector<Window>;

Shape each(const Windows& windows, int64_t Window::* field);

/// Checks a convolution's operands against each other, and gives the number of groups.
int64_t check_operands(Node& node, const Shape& x, const Shape& weights, bool transposed);

/// The windows that the node's attributes lay over axes of these sizes.
Windows windows_over(Node& node, const Shape& sizes, const Shape& kernel, bool ceil_mode = false);

/// For transposed operators: these many windows, and the sizes of the axes that they cover.
Windows windows_from(Node& node, const Shape& counts, const Shape& kernel);

}  // namespace quiltsim
