#include "compiler/onnx/lengths.h"

#include <algorithm>

namespace quiltsim {
namespace {

/// The open axis may trade elements with the axes after it, in whole units.
std::optional<Length> reshaped(Length length, const Shape& from, const Shape& to) {
  const int64_t before = volume(from, AxisSet::first(length.axis));
  for (int axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] == 1 || volume(to, AxisSet::first(axis)) != before) continue;
    const int64_t bound = from[length.axis] / length.unit;
    if (to[axis] % bound != 0) break;
    return Length{axis, length.count, to[axis] / bound};
  }
  return std::nullopt;
}

std::optional<Length> computed(Length length, const op::Compute& compute, const Access& read,
                               int64_t extent) {
  const Index& index = read.dims[length.axis];
  if (index.terms.size() != 1) return std::nullopt;
  const int32_t axis = index.terms[0].variable;
  const auto uses_axis = [&](const Index& other) { return read.axes_of(other).has(axis); };
  if (axis >= kMaxRank || index != Index::of(axis) || compute.reduced.has(axis) ||
      compute.extents[axis] != extent || std::ranges::count_if(read.dims, uses_axis) != 1) {
    return std::nullopt;
  }
  length.axis = axis;
  return length;
}

}  // namespace

void refuse_open_axis() {
  refuse("the length of an input depends on values, and this use of it is not supported");
}

std::optional<Length> Lengths::through(const Op& op, size_t k, Length length) const {
  const Shape from = builder_.shape(op.inputs[k]), to = builder_.shape(op.outputs[0]);
  const int axis = length.axis;
  if (op.as<op::Reshape>()) return reshaped(length, from, to);
  if (const auto* compute = op.as<op::Compute>())
    return computed(length, *compute, compute->reads[k], from[axis]);
  if (const auto* transpose = op.as<op::Transpose>()) {
    length.axis =
        static_cast<int>(std::ranges::find(transpose->order, axis) - transpose->order.begin());
    return length;
  }
  const auto* slice = op.as<op::Slice>();
  const auto* norm = op.as<op::Norm>();
  const auto* softmax = op.as<op::Softmax>();
  const bool mixes = to[axis] != from[axis] || (slice && slice->steps[axis] != 1) ||
                     (norm && norm->axes.has(axis)) || (softmax && softmax->axes.has(axis));
  return mixes ? std::nullopt : std::optional(length);
}

void Lengths::catch_up() {
  const std::vector<Op>& ops = builder_.graph().ops;
  if (lengths_.empty()) seen_ops_ = ops.size();
  for (; seen_ops_ < ops.size(); ++seen_ops_) {
    const Op& op = ops[seen_ops_];
    std::optional<Length> result;
    for (size_t k = 0; k < op.inputs.size() && !op.outputs.empty(); ++k) {
      const auto found = lengths_.find(op.inputs[k]);
      if (found == lengths_.end()) continue;
      const std::optional<Length> length = through(op, k, found->second);
      if (!length || (result && result->axis != length->axis)) refuse_open_axis();
      // Parts of a concatenation must be equally long, but an operand of length 1 would broadcast.
      require(!result || op.as<op::Concat>() || result == length,
              "the lengths of two inputs depend on different values, which is not supported");
      result = length;
    }
    for (const TensorId output : op.outputs) {
      if (result) lengths_[output] = *result;
    }
  }
}

std::optional<Length> Lengths::of(TensorId tensor) {
  catch_up();
  const auto found = lengths_.find(tensor);
  return found == lengths_.end() ? std::nullopt : std::optional(found->second);
}

bool Lengths::is_open(TensorId tensor, int axis) {
  const std::optional<Length> length = of(tensor);
  return length && length->axis == axis;
}

TensorId Lengths::alias(TensorId x) {
  catch_up();
  ++seen_ops_;
  return builder_.add(op::Reshape{}, {x}, {{builder_.type(x), builder_.shape(x)}})[0];
}

TensorId Lengths::opened(TensorId x, const Length& length) {
  if (of(x) || element_count(builder_.shape(x)) == 0) refuse_open_axis();
  x = alias(x);
  lengths_[x] = length;
  return x;
}

TensorId Lengths::padded(TensorId x) {
  if (!of(x)) return x;
  ++paddings_taken_;
  return alias(x);
}

TensorId Lengths::filled(TensorId x, Scalar value) {
  const std::optional<Length> length = of(x);
  if (!length) return x;
  const TensorId places =
      builder_.iota(DType::I32, builder_.shape(x)[length->axis], length->axis, builder_.rank(x));
  return builder_.map({padded(x), places, extent(*length)}, [&](const std::vector<Val>& v) {
    return select(v[1] < v[2], v[0], Val(v[0].expr(), {.type = v[0].type(), .constant = value}));
  });
}

TensorId Lengths::extent(const Length& length) {
  if (length.unit == 1) return length.count;
  return builder_.map({length.count},
                      [&](const auto& v) { return v[0] * static_cast<double>(length.unit); });
}

Length Lengths::capped(const Length& length, int64_t most) {
  TensorId& count = capped_counts_[{length.count, length.unit, most}];
  if (!count.valid()) {
    count = builder_.map({extent(length)}, [&](const auto& v) {
      return call(Fn::Min, v[0], static_cast<double>(most));
    });
  }
  return {length.axis, count};
}

TensorId Lengths::shared_count(const Shape& key, const std::function<TensorId()>& make) {
  TensorId& count = counts_[key];
  if (!count.valid()) count = make();
  return count;
}

}  // namespace quiltsim
