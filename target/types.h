#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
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

/// Program files store these numbers, so a new type goes at the end.
enum class DType : std::uint8_t { F16, F32, F64, BF16, Bool, I8, U8, I16, U16, I32, U32, I64, U64 };

/// One element of any type: floats use `real`, integers and booleans use `integer`.
struct Scalar {
  double real = 0;
  int64_t integer = 0;

  /// Compares bits, so that NaN equals itself and the two zeros differ.
  bool operator==(const Scalar& other) const;
};

/// All that is particular to a number type. `number_types.cpp` has the table.
struct NumberType {
  std::string_view name;
  int onnx_code = 0;
  std::string_view numpy_code;  ///< Empty if NumPy has no such type.
  DType held_as = DType::F32;   ///< On a tile.
  DType summed_in = DType::F32;
  int bits = 0;
  bool is_float = false;
  double largest = 0;                   ///< Finite.
  Scalar (*nearest)(double) = nullptr;  ///< Floats round to nearest even, and integers saturate.
  Scalar (*load)(const std::byte*) = nullptr;
  void (*store)(std::byte*, Scalar) = nullptr;  ///< Integers wrap.
};
/// In the order of DType.
extern const std::span<const NumberType> kNumberTypes;

inline const NumberType& traits(DType type) { return kNumberTypes[static_cast<size_t>(type)]; }
inline bool is_float(DType type) { return traits(type).is_float; }
inline Bytes size_of(DType type) { return traits(type).bits / 8; }
inline std::string_view name_of(DType type) { return traits(type).name; }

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
