#pragma once

#include <optional>
#include <span>

#include "target/scalar.h"

namespace quiltsim {

/// A set of axes, one bit each.
struct AxisSet {
  std::uint32_t bits = 0;

  static AxisSet of(int axis) { return {1U << axis}; }
  static AxisSet first(size_t count) { return {(1U << count) - 1}; }
  bool has(int axis) const { return (bits >> axis & 1U) != 0; }
  bool empty() const { return bits == 0; }
  void add(int axis) { bits |= 1U << axis; }
  AxisSet operator|(AxisSet other) const { return {bits | other.bits}; }
  AxisSet operator&(AxisSet other) const { return {bits & other.bits}; }
  AxisSet operator-(AxisSet other) const { return {bits & ~other.bits}; }
  bool operator==(const AxisSet&) const = default;
};

/// The product of the extents of `axes`.
int64_t volume(const Shape& extents, AxisSet axes);

/// Variables below kMaxRank are axes of the iteration space; kMaxRank + k is digit k.
struct Term {
  int32_t variable = 0;
  int64_t coefficient = 1;

  bool operator==(const Term&) const = default;
};

/// An affine function of variables. Terms are sorted by variable, and none is zero.
struct Index {
  std::vector<Term> terms;
  int64_t offset = 0;

  static Index of(int32_t variable) { return {{{variable, 1}}}; }
  int64_t coefficient(int32_t variable) const;
  int64_t at(std::span<const int64_t> variables) const;
  bool operator==(const Index&) const = default;
};
Index operator+(const Index& left, const Index& right);
Index operator+(Index index, int64_t offset);
Index operator*(Index index, int64_t factor);
/// Replaces each axis k by `axes[k]`. Digits stay as they are.
Index substitute(const Index& index, const std::vector<Index>& axes);

/// The variable floor(base / divisor) mod modulus. Reshapes that merge dimensions need these: point
/// i of a [3, 4] tensor that is read as 12 elements has the digits (i, 4, 3) and (i, 1, 4), which
/// are its row and its column.
struct Digit {
  Index base;  ///< Uses axes and earlier digits.
  int64_t divisor = 1;
  int64_t modulus = 1;

  bool operator==(const Digit&) const = default;
};

/// Holds where 0 <= index < size.
struct Guard {
  Index index;
  int64_t size = 0;

  bool operator==(const Guard&) const = default;
};

/// Both ends are included.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;

  int64_t size() const { return high - low + 1; }
  bool operator==(const Interval&) const = default;
};
Interval range_of(const Index& index, std::span<const Interval> variables);

/// Maps each point of an iteration space to an element of a tensor, or to `fill` where a guard
/// fails. Wherever all guards hold, the element exists.
struct Access {
  std::vector<Index> dims;
  std::vector<Guard> guards;
  Scalar fill;
  std::vector<Digit> digits;

  /// Dimension k is axis k.
  static Access identity(size_t rank);

  /// The axes that `index` depends on, directly or through digits.
  AxisSet axes_of(const Index& index) const;
  /// The axes that decide which element is addressed.
  AxisSet address_axes() const;
  /// The axes that decide the value: those of the address and those of the guards.
  AxisSet axes() const;

  /// Fills in the digits of `variables`, which has kMaxRank + digits.size() entries.
  void complete(std::span<int64_t> variables) const;
  /// Bounds on every variable while the axes range over `box`.
  std::vector<Interval> ranges(std::span<const Interval> box) const;
  bool operator==(const Access&) const = default;
};
/// The same access from another iteration space, in which the old axis k is `axes[k]`.
Access substitute(Access access, const std::vector<Index>& axes);

/// The values of `index` at which the guards on it hold, within `range`.
Interval guarded_range(const Access& access, const Index& index, Interval range);

/// If the access only shifts a tensor of the space's rank: the points at which its guards hold.
std::optional<std::vector<Interval>> shifted_part(const Access& access, const Shape& extents);

/// The box of all points below `extents`.
std::vector<Interval> box_of(const Shape& extents);

std::string to_string(const Index& index);
std::string to_string(const Access& access);

}  // namespace quiltsim
