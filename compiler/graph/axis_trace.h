#pragma once

#include <map>

#include "compiler/graph/graph.h"

namespace quiltsim {

/// What a graph does with one axis of one tensor.
struct AxisTrace {
  /// Whether it is sliced, split, windowed, contracted or softmaxed, which a batch never is.
  bool mixed = false;
  std::map<std::string, int64_t> outputs;  ///< The outputs that keep it, and on which axis.
};

/// An axis of extent 1 leaves no trace.
AxisTrace trace_axis(const Graph& graph, TensorId tensor, int64_t axis);

}  // namespace quiltsim
