#include "vertices/problem.h"

namespace quiltsim {

Fn Problem::reduction(size_t output) const {
  if (expr()) return expr()->nodes[expr()->results[output].node].fn;
  const auto* scatter = std::get_if<op::Scatter>(&compute.body);
  return scatter ? scatter->reduction : Fn::ReduceSum;
}

AxisSet Problem::long_axes() const {
  AxisSet axes;
  for (int axis = 0; axis < this->axes(); ++axis) {
    if (compute.extents[axis] > 1) axes.add(axis);
  }
  return axes;
}

}  // namespace quiltsim
