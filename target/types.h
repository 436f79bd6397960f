#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace quiltsim {

using std::int32_t;
using std::int64_t;
using std::size_t;

using Cycles = int64_t;
using Bytes = int64_t;

/// An index that cannot be mixed up with an index of another kind.
template <typename Tag>
struct Id {
  int32_t value = -1;

  constexpr Id() = default;
  constexpr explicit Id(int64_t index) : value(static_cast<int32_t>(index)) {}
  constexpr bool valid() const { return value >= 0; }
  auto operator<=>(const Id&) const = default;
};

/// A vector indexed by one kind of id.
template <typename Key, typename Item>
struct Table : std::vector<Item> {
  using std::vector<Item>::vector;

  decltype(auto) operator[](Key key) { return std::vector<Item>::operator[](key.value); }
  decltype(auto) operator[](Key key) const { return std::vector<Item>::operator[](key.value); }
  bool contains(Key key) const { return key.valid() && key.value < std::ssize(*this); }
  Key add(Item item) {
    this->push_back(std::move(item));
    return Key(std::ssize(*this) - 1);
  }
};

/// Builds a visitor for std::visit from lambdas.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// F64 and BF16 exist only on the host; tiles hold them as F32.
enum class DType : std::uint8_t { F16, F32, F64, BF16, Bool, I8, U8, I16, U16, I32, U32, I64, U64 };

constexpr bool is_float(DType type) { return type <= DType::BF16; }
constexpr Bytes size_of(DType type) {
  constexpr Bytes kSizes[] = {2, 4, 8, 2, 1, 1, 1, 2, 2, 4, 4, 8, 8};
  return kSizes[static_cast<int>(type)];
}
std::string_view name_of(DType type);

using Shape = std::vector<int64_t>;

inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Refuses negative extents, and shapes beyond kMaxRank or kMaxElements.
int64_t element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);
std::string to_string(const Shape& shape);

/// Steps `index` through `shape` in row-major order. False once it wraps around to zero.
bool advance(Shape& index, const Shape& shape);

constexpr int64_t floor_div(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}
constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return floor_div(value + divisor - 1, divisor);
}
constexpr int64_t floor_mod(int64_t value, int64_t divisor) {
  return value - floor_div(value, divisor) * divisor;
}
constexpr int64_t round_up(int64_t value, int64_t grain) { return ceil_div(value, grain) * grain; }

}  // namespace quiltsim
