#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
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
// clang-format off
enum class DType : std::uint8_t {
  F16, F32, F64, BF16, Bool, I8, U8, I16, U16, I32, U32, I64, U64,
  E4M3, E4M3Fnuz, E5M2, E5M2Fnuz,  ///< The 8-bit floats, by their exponent and fraction bits.
  E2M1, I4, U4, I2, U2,            ///< Packed on the chip.
  E8M0,                            ///< A power of two, which scales others.
  Bfp8, Bfp4,                      ///< A block float's mantissas. Its exponents lie apart, as E8M0.
};
// clang-format on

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
  int onnx_code = -1;
  /// NumPy's own, such as "f2"; or else the name in ml_dtypes, if that has the type.
  std::string_view numpy_code;
  DType summed_in = DType::F32;
  /// How many elements share a scale when we choose the scales. Zero for a whole row.
  int block = 0;
  bool scaled_by_powers = false;  ///< Those scales are powers of two.
  bool computes = true;           ///< Otherwise it is only stored, moved, cast and multiplied.
  bool in_numpy = true;
  int bits = 0;
  bool is_float = false;
  int precision = 0;  ///< Significant bits. An integer's cover its difference from a zero point.
  double least = 1;   ///< Above zero.
  double lowest = 0, largest = 0;       ///< Finite.
  Scalar (*nearest)(double) = nullptr;  ///< Floats round to nearest even, and integers saturate.
  Scalar (*load)(const std::byte*) = nullptr;
  void (*store)(std::byte*, Scalar) = nullptr;  ///< Integers wrap.
};
/// In the order of DType.
extern const std::span<const NumberType> kNumberTypes;

template <typename Key, typename Field>
std::optional<DType> find_type(const Key& key, Field field) {
  for (size_t k = 0; k < kNumberTypes.size(); ++k) {
    if (kNumberTypes[k].*field == key) return static_cast<DType>(k);
  }
  return {};
}

inline const NumberType& traits(DType type) { return kNumberTypes[static_cast<size_t>(type)]; }
inline bool is_float(DType type) { return traits(type).is_float; }
inline std::string_view name_of(DType type) { return traits(type).name; }
inline int bits_of(DType type) { return traits(type).bits; }
inline bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
/// Whether its elements are codes, which mean something only with a scale or after a cast.
inline bool is_narrow(DType type) { return bits_of(type) <= 8 && type != DType::Bool; }
inline bool is_packed(DType type) { return bits_of(type) < 8; }
/// Whether every number of `narrow` is one of `wide`.
inline bool holds(DType wide, DType narrow) {
  const NumberType &outer = traits(wide), &inner = traits(narrow);
  return outer.precision >= inner.precision && outer.least <= inner.least &&
         outer.largest >= inner.largest;
}

/// The type itself, or else one of NumPy's own that holds it.
inline DType numpy_type(DType type) {
  return traits(type).in_numpy ? type : is_float(type) ? DType::F32 : DType::I8;
}

/// What `count` elements take on the chip, in messages and in remote memory.
inline Bytes bytes_of(DType type, int64_t count) { return (count * bits_of(type) + 7) / 8; }
/// The fewest elements that fill `bytes` there.
inline int64_t elements_in(Bytes bytes, DType type) {
  return (8 * bytes + bits_of(type) - 1) / bits_of(type);
}
/// For estimates. It is a fraction for a packed type.
inline double element_bytes(DType type) { return bits_of(type) / 8.0; }
/// An element of a host's tensor, which packs nothing.
inline Bytes size_of(DType type) { return bytes_of(type, 1); }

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
