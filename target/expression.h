#pragma once

#include <array>

#include "target/scalar.h"

namespace quiltsim {

/// The arguments of a function share one type, which is also its result's, except as noted.
/// Program files store these by name.
enum class Fn : std::uint8_t {
  Load,      ///< The read numbered `args[0]`.
  Constant,  ///< The node's `constant`.
  Cast,      ///< From any type.
  Detach,    ///< The identity, but no gradient flows through it.
  Neg,
  Abs,
  Sign,
  Floor,
  Ceil,
  Round,
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Tanh,
  Sigmoid,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
  Not,    ///< Logical on booleans, bitwise on integers; so are And, Or and Xor.
  IsNan,  ///< Gives a boolean, as do the comparisons.
  Add,
  Sub,
  Mul,  ///< May give the exact fp32 product of two 16-bit floats.
  Div,  ///< Integers truncate, and give 0 for a divisor of 0.
  Pow,
  Min,  ///< Min, Max and their reductions pass NaN on.
  Max,
  FloorMod,
  TruncMod,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  Less,
  LessEqual,
  Random,     ///< An fp32 in [0, 1), hashed from an integer counter and an integer seed.
  Select,     ///< A boolean, then the values for true and for false.
  ReduceSum,  ///< Over all reduced axes. Sums may give fp32 from 16 bits.
  ReduceProduct,
  ReduceMin,
  ReduceMax,
};

/// The slow instruction that a function needs.
enum class Unit : std::uint8_t { None, Divide, Exp, Log, Root, Tanh, Sigmoid };

struct FnInfo {
  std::string_view name;
  int arity = 0;
  /// A function takes `plain` ordinary vector instructions, and `special` on `unit`.
  int plain = 0;
  int special = 0;
  Unit unit = Unit::None;
  /// Tiles have no instruction for it. `plain` is a short polynomial's; a machine gives its own.
  bool in_library = false;
};
const FnInfo& info(Fn fn);
inline constexpr int kFunctions = static_cast<int>(Fn::ReduceMax) + 1;

constexpr bool is_reduction(Fn fn) { return fn >= Fn::ReduceSum; }
/// The binary function that a reduction repeats, and the value that it starts from.
Fn combiner_of(Fn reduction);
Scalar identity_of(Fn reduction, DType type);

/// The meaning of every function that is not a load, a constant or a reduction. `from` is the
/// type of the last argument.
Scalar apply(Fn fn, DType type, DType from, Scalar first, Scalar second = {}, Scalar third = {});

struct ExprNode {
  Fn fn = Fn::Constant;
  DType type = DType::F32;  ///< Every node rounds to its type, so fusion never changes values.
  std::array<int32_t, 3> args = {-1, -1, -1};  ///< Earlier nodes.
  Scalar constant;

  bool operator==(const ExprNode&) const = default;
};

struct ExprResult {
  int32_t node = 0;
  bool per_row = false;  ///< One value for all points that differ only in reduced axes.

  bool operator==(const ExprResult&) const = default;
};

/// A straight-line formula evaluated at each point of an iteration space. A reduction's value is
/// visible at every point of its row, so softmax and the norms are single expressions.
struct Expr {
  std::vector<ExprNode> nodes;
  std::vector<ExprResult> results;

  /// Appends `node`, or finds an equal one.
  int32_t add(const ExprNode& node);
  bool operator==(const Expr&) const = default;
};

/// A node that is no load and no reduction, from the values of the earlier ones.
Scalar evaluate(const Expr& expr, size_t node, const std::vector<Scalar>& values);

/// For each node, whether it varies within a row, given which reads do.
std::vector<bool> varying_nodes(const Expr& expr, const std::vector<bool>& varying_reads);

/// For each node, the number of sweeps over a row that must finish before it can be evaluated.
std::vector<int> sweep_depths(const Expr& expr);

/// The most values that need a register at once, if the nodes are evaluated in order.
/// `among` selects some of the nodes.
int live_values(const Expr& expr, const std::vector<bool>& among = {});

/// Throws InputError unless the nodes are ordered and well typed for reads of these types.
void check(const Expr& expr, const std::vector<DType>& read_types);

std::string to_string(const Expr& expr);

}  // namespace quiltsim
