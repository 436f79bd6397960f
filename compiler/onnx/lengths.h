#pragma once

#include <map>

#include "compiler/graph/builder.h"

namespace quiltsim {

/// An open axis: one whose length depends on values. The tensor has room for the longest that it
/// can be, and only the first `count` * `unit` positions are in use. The others are padding.
///
/// NonZero of 8 flags gives [1, 8], open on axis 1. If that picks rows of 4 and they are
/// flattened, the result is [32], with the same count and a unit of 4.
struct Length {
  int axis = 0;
  TensorId count;  ///< An int32 scalar.
  int64_t unit = 1;

  bool operator==(const Length&) const = default;
};

/// The builder drops axes of extent 1, so an open one has at least this.
inline constexpr int64_t kLeastBound = 2;

/// Follows open axes through the ops of a growing graph. An op may only treat the positions of one
/// apart from each other, and is refused otherwise.
class Lengths {
 public:
  explicit Lengths(Builder& builder) : builder_(builder) {}

  std::optional<Length> of(TensorId tensor);
  bool any() const { return !lengths_.empty(); }
  bool is_open(TensorId tensor, int axis);
  /// Checks the ops that were added since the last call.
  void catch_up();

  TensorId opened(TensorId x, const Length& length);
  /// `x` as an ordinary tensor, for a caller that takes care of its padding.
  TensorId padded(TensorId x);
  /// As `padded`, with this value in the padding.
  TensorId filled(TensorId x, Scalar value);
  /// How many times a caller has taken care of padding.
  int64_t paddings_taken() const { return paddings_taken_; }

  /// How many positions are in use, as an int32 scalar.
  TensorId extent(const Length& length);
  /// The length, or `most` if that is less.
  Length capped(const Length& length, int64_t most);
  /// Makes a count once for each key, so that equal lengths are known to be equal.
  TensorId shared_count(const Shape& key, const std::function<TensorId()>& make);

 private:
  TensorId alias(TensorId x);
  std::optional<Length> through(const Op& op, size_t k, Length length) const;

  Builder& builder_;
  std::map<TensorId, Length> lengths_;
  std::map<Shape, TensorId> counts_;
  std::map<std::tuple<TensorId, int64_t, int64_t>, TensorId> capped_counts_;
  size_t seen_ops_ = 0;
  int64_t paddings_taken_ = 0;
};

[[noreturn]] void refuse_open_axis();

}  // namespace quiltsim
