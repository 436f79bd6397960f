#pragma once

#include <optional>
#include <vector>

#include "target/types.h"

namespace quiltsim {

/// What the elements of a product's operand stand for: (element - zero point) * scale. Each is the
/// number of a further read, which has the operand's guards, so that padding stands for 0. Int4
/// weights [64, 8] in blocks of 32 are read at (k, n), and their scales [2, 8] at (k / 32, n).
struct Coding {
  std::optional<int> zero_point;
  std::optional<int> scale;

  bool operator==(const Coding&) const = default;
};

/// None, or one for each of the two operands.
using Codings = std::vector<Coding>;

inline Coding coding_of(const Codings& codings, size_t operand) {
  return codings.empty() ? Coding{} : codings[operand];
}

/// The same for types that one matrix mode takes alike: the 8-bit floats, or int8 and uint8.
inline DType mode_type(DType type) {
  if (type == DType::U8) return DType::I8;
  return is_float(type) && bits_of(type) == 8 && type != DType::E8M0 ? DType::E4M3 : type;
}

}  // namespace quiltsim
