#include "target/access.h"

#include <fmt/format.h>

#include <algorithm>

namespace quiltsim {

int64_t volume(const Shape& extents, AxisSet axes) {
  int64_t product = 1;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (axes.has(axis)) product *= extents[axis];
  }
  return product;
}

int64_t Index::coefficient(int32_t variable) const {
  const auto found = std::ranges::find(terms, variable, &Term::variable);
  return found == terms.end() ? 0 : found->coefficient;
}

int64_t Index::at(std::span<const int64_t> variables) const {
  int64_t value = offset;
  for (const Term& term : terms) value += term.coefficient * variables[term.variable];
  return value;
}

Index operator+(const Index& left, const Index& right) {
  Index sum{left.terms, left.offset + right.offset};
  for (const Term& term : right.terms) {
    const auto place = std::ranges::lower_bound(sum.terms, term.variable, {}, &Term::variable);
    if (place == sum.terms.end() || place->variable != term.variable) {
      sum.terms.insert(place, term);
    } else if ((place->coefficient += term.coefficient) == 0) {
      sum.terms.erase(place);
    }
  }
  return sum;
}

Index operator+(Index index, int64_t offset) {
  index.offset += offset;
  return index;
}

Index operator*(Index index, int64_t factor) {
  if (factor == 0) return {};
  for (Term& term : index.terms) term.coefficient *= factor;
  index.offset *= factor;
  return index;
}

Index substitute(const Index& index, const std::vector<Index>& axes) {
  Index result{.offset = index.offset};
  for (const Term& term : index.terms) {
    result = result +
             (term.variable < kMaxRank ? axes[term.variable] * term.coefficient : Index{{term}});
  }
  return result;
}

Interval range_of(const Index& index, std::span<const Interval> variables) {
  Interval range{index.offset, index.offset};
  for (const auto& [variable, coefficient] : index.terms) {
    const auto& [low, high] = variables[variable];
    range.low += coefficient * (coefficient > 0 ? low : high);
    range.high += coefficient * (coefficient > 0 ? high : low);
  }
  return range;
}

Access Access::identity(size_t rank) {
  Access access;
  for (int32_t axis = 0; axis < rank; ++axis) access.dims.push_back(Index::of(axis));
  return access;
}

AxisSet Access::axes_of(const Index& index) const {
  AxisSet axes;
  for (const Term& term : index.terms) {
    axes = axes | (term.variable < kMaxRank ? AxisSet::of(term.variable)
                                            : axes_of(digits[term.variable - kMaxRank].base));
  }
  return axes;
}

AxisSet Access::address_axes() const {
  AxisSet axes;
  for (const Index& index : dims) axes = axes | axes_of(index);
  return axes;
}

AxisSet Access::axes() const {
  AxisSet axes = address_axes();
  for (const Guard& guard : guards) axes = axes | axes_of(guard.index);
  return axes;
}

void Access::complete(std::span<int64_t> variables) const {
  for (size_t k = 0; k < digits.size(); ++k) {
    const auto& [base, divisor, modulus] = digits[k];
    variables[kMaxRank + k] = floor_mod(floor_div(base.at(variables), divisor), modulus);
  }
}

std::vector<Interval> Access::ranges(std::span<const Interval> box) const {
  std::vector<Interval> variables(kMaxRank + digits.size());
  std::ranges::copy(box, variables.begin());
  for (size_t k = 0; k < digits.size(); ++k) {
    const auto& [base, divisor, modulus] = digits[k];
    const Interval range = range_of(base, variables);
    const int64_t low = floor_div(range.low, divisor);
    const int64_t high = floor_div(range.high, divisor);
    const bool wraps = floor_div(low, modulus) != floor_div(high, modulus);
    variables[kMaxRank + k] = wraps ? Interval{0, modulus - 1}
                                    : Interval{floor_mod(low, modulus), floor_mod(high, modulus)};
  }
  return variables;
}

Access substitute(Access access, const std::vector<Index>& axes) {
  for (Index& index : access.dims) index = substitute(index, axes);
  for (Guard& guard : access.guards) guard.index = substitute(guard.index, axes);
  for (Digit& digit : access.digits) digit.base = substitute(digit.base, axes);
  return access;
}

Interval guarded_range(const Access& access, const Index& index, Interval range) {
  for (const Guard& guard : access.guards) {
    if (guard.index.terms != index.terms) continue;
    const int64_t low = index.offset - guard.index.offset;
    range = {std::max(range.low, low), std::min(range.high, low + guard.size - 1)};
  }
  return range;
}

std::optional<std::vector<Interval>> shifted_part(const Access& access, const Shape& extents) {
  if (access.dims.size() != extents.size()) return {};
  std::vector<Interval> part = box_of(extents);
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (access.dims[axis].terms != (extents[axis] > 1 ? Index::of(axis) : Index{}).terms) return {};
    part[axis] = guarded_range(access, Index::of(axis), part[axis]);
  }
  for (const Guard& guard : access.guards) {
    const std::vector<Term>& terms = guard.index.terms;
    if (terms.size() != 1 || terms[0].variable >= kMaxRank || terms[0].coefficient != 1) return {};
  }
  return part;
}

std::vector<Interval> box_of(const Shape& extents) {
  std::vector<Interval> box;
  for (const int64_t extent : extents) box.push_back({0, extent - 1});
  return box;
}

std::string to_string(const Index& index) {
  std::string text;
  for (const auto& [variable, coefficient] : index.terms) {
    text += coefficient < 0 ? "-" : text.empty() ? "" : "+";
    if (std::abs(coefficient) != 1) text += std::to_string(std::abs(coefficient));
    text += variable < kMaxRank ? 'i' : 'd';
    text += std::to_string(variable < kMaxRank ? variable : variable - kMaxRank);
  }
  if (text.empty()) return std::to_string(index.offset);
  return index.offset == 0 ? text : fmt::format("{}{:+}", text, index.offset);
}

std::string to_string(const Access& access) {
  std::string text = "[";
  for (const Index& index : access.dims) text += (text.size() > 1 ? "," : "") + to_string(index);
  text += "]";
  for (size_t k = 0; k < access.digits.size(); ++k) {
    const auto& [base, divisor, modulus] = access.digits[k];
    text += fmt::format(" d{}=({})/{}%{}", k, to_string(base), divisor, modulus);
  }
  for (const Guard& guard : access.guards) {
    text += fmt::format(" if 0<={}<{}", to_string(guard.index), guard.size);
  }
  if (!access.guards.empty()) {
    text += fmt::format(" else {}|{}", access.fill.real, access.fill.integer);
  }
  return text;
}

}  // namespace quiltsim
