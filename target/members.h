#pragma once

#include <tuple>
#include <type_traits>

namespace quiltsim {

struct AnyMember {
  template <typename T>
  operator T() const;
};

/// The most initialisers that an aggregate takes.
template <typename Struct, typename... Members>
constexpr std::size_t member_count() {
  if constexpr (requires { Struct{Members{}..., AnyMember{}}; }) {
    return member_count<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

/// References to the members of an aggregate, in order.
template <typename Struct>
auto members_of(Struct& object) {
  constexpr std::size_t kCount = member_count<std::remove_const_t<Struct>>();
#define QUILTSIM_MEMBERS(count, ...) \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = object;    \
    return std::tie(__VA_ARGS__);    \
  }
  if constexpr (kCount == 0) return std::tuple();
  QUILTSIM_MEMBERS(1, a)
  QUILTSIM_MEMBERS(2, a, b)
  QUILTSIM_MEMBERS(3, a, b, c)
  QUILTSIM_MEMBERS(4, a, b, c, d)
  QUILTSIM_MEMBERS(5, a, b, c, d, e)
  QUILTSIM_MEMBERS(6, a, b, c, d, e, f)
  QUILTSIM_MEMBERS(7, a, b, c, d, e, f, g)
  QUILTSIM_MEMBERS(8, a, b, c, d, e, f, g, h)
  QUILTSIM_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  QUILTSIM_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  QUILTSIM_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  QUILTSIM_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  QUILTSIM_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  QUILTSIM_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  QUILTSIM_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  QUILTSIM_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  QUILTSIM_MEMBERS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  QUILTSIM_MEMBERS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
#undef QUILTSIM_MEMBERS
}

}  // namespace quiltsim
