#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "compiler/onnx/operators.h"

// Building blocks that several families of operators share.

namespace quiltsim {

using Vals = std::vector<Val>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline Val equal(Val x, Val y) { return call(Fn::Equal, x, y); }
inline Val clamp(Val x, double low, double high) {
  return call(Fn::Min, call(Fn::Max, x, low), high);
}
/// A float that is at least fp32 on the chip, whatever the precision of the tensors around it.
inline Val widened(Val x) { return x.to(DType::F64); }
/// The cubic convolution kernel (Keys, 1981) at distances up to 1, and from 1 to 2.
template <typename Real>
Real near_cubic(Real distance, double a) {
  return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
}
template <typename Real>
Real far_cubic(Real distance, double a) {
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}
/// ONNX's conversion to a float of at most 8 bits.
Val to_small_float(Val x, DType type, bool saturates, int64_t opset);
/// The mean of a row that has `count` elements, in the type of `x`.
Val row_mean(Val x, int64_t count);
Val row_norm(Val x, double p);
/// Whether `x` is its row's `extreme`, which is NaN if any element is.
inline Val reaches(Val x, Val extreme) {
  const Val same = equal(x, extreme);
  return is_float(x.type()) ? call(Fn::Or, same, call(Fn::IsNan, x)) : same;
}

/// Dimensions `first` up to `last`, or to the end.
Shape part(const Shape& shape, size_t first, size_t last = kMaxRank);
Shape joined(Shape front, const Shape& back);
/// 0, 1, 2, ...
Shape all_axes(size_t count);
/// All axes from `first` on.
inline AxisSet axes_from(size_t first, size_t rank) {
  return AxisSet::first(rank) - AxisSet::first(first);
}

TensorId squeeze(Builder& builder, TensorId x, AxisSet axes);
TensorId unsqueeze(Builder& builder, TensorId x, int axis);
TensorId flatten(Builder& builder, TensorId x);
TensorId move_axis(Builder& builder, TensorId x, int from, int to);
TensorId reversed(Builder& builder, TensorId x, int axis);
/// The slice at one position, without that axis.
TensorId pick(Builder& builder, TensorId x, int axis, int64_t position);
/// Joins tensors along a new axis.
TensorId stack(Builder& builder, std::vector<TensorId> parts, int axis);
/// Repeats each element, or else the whole axis, `times` times.
TensorId repeat(Builder& builder, TensorId x, int axis, int64_t times, bool each);
std::vector<TensorId> split(Builder& builder, TensorId x, int axis, const Shape& sizes);
/// A list with one value for each position of `axis` of `x`, shaped to broadcast to `x`.
TensorId along(Builder& builder, TensorId list, TensorId x, int axis);
/// Each element's position along `axis` of `x`, shaped to broadcast to `x`.
TensorId positions(Builder& builder, TensorId x, int axis);
/// The narrowest usual type that counts to `extent`.
DType index_type(int64_t extent);

/// A constant whose element k is `element(k)`. Large ones are computed only when they are read.
TensorId table(Builder& builder, DType type, const Shape& shape,
               std::function<double(int64_t)> element);

/// As Builder::matmul, but either operand may be a vector.
TensorId numpy_matmul(Builder& builder, TensorId left, TensorId right);
/// The convolution that the node's attributes describe, without a bias.
TensorId convolve(Node& node, TensorId x, TensorId weights);

TensorId inverse_deviation(Builder& builder, TensorId variance, double epsilon);
/// The running sums or products along `axis`. With `exclusive`, each leaves out its own element.
TensorId accumulated(Builder& builder, Fn reduction, TensorId x, int axis, bool backwards = false,
                     bool exclusive = false);

/// out[.., i, ..] = data[.., indices[.., i, ..], ..]. The result has the shape of `indices`.
TensorId gather_along(Builder& builder, TensorId data, TensorId indices, int axis);
/// The reverse of gather_along. Without a reduction, the last update of an element wins.
TensorId scatter_along(Builder& builder, TensorId data, TensorId indices, TensorId updates,
                       int axis, std::optional<Fn> reduction);
/// Reverses the first `lengths` elements along `axis`. The lengths broadcast to `x`.
TensorId reverse_prefixes(Builder& builder, TensorId x, TensorId lengths, int axis);
/// The first or last position of the row's largest or smallest element. The axis keeps extent 1.
TensorId position_of_extreme(Builder& builder, Fn reduction, TensorId x, int axis, bool last);

}  // namespace quiltsim
