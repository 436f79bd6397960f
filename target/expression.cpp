#include "target/expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "target/error.h"

namespace quiltsim {
namespace {

constexpr bool kLibrary = true;

constexpr FnInfo kInfo[] = {
    {"load", 0},
    {"constant", 0},
    {"cast", 1, 1},
    {"detach", 1},
    {"neg", 1, 1},
    {"abs", 1, 1},
    {"sign", 1, 3},
    {"floor", 1, 1},
    {"ceil", 1, 1},
    {"round", 1, 1},
    {"sqrt", 1, 0, 1, Unit::Root},
    {"rsqrt", 1, 0, 1, Unit::Root},
    {"exp", 1, 0, 1, Unit::Exp},
    {"expm1", 1, 4, 1, Unit::Exp, kLibrary},
    {"log", 1, 0, 1, Unit::Log},
    {"log1p", 1, 4, 1, Unit::Log, kLibrary},
    {"tanh", 1, 0, 1, Unit::Tanh},
    {"sigmoid", 1, 0, 1, Unit::Sigmoid},
    {"erf", 1, 12, 1, Unit::Exp, kLibrary},
    {"sin", 1, 20, 0, Unit::None, kLibrary},
    {"cos", 1, 20, 0, Unit::None, kLibrary},
    {"tan", 1, 20, 1, Unit::Divide, kLibrary},
    {"asin", 1, 20, 1, Unit::Root, kLibrary},
    {"acos", 1, 20, 1, Unit::Root, kLibrary},
    {"atan", 1, 20, 1, Unit::Divide, kLibrary},
    {"sinh", 1, 3, 2, Unit::Exp, kLibrary},
    {"cosh", 1, 3, 2, Unit::Exp, kLibrary},
    {"asinh", 1, 4, 2, Unit::Root, kLibrary},
    {"acosh", 1, 4, 2, Unit::Root, kLibrary},
    {"atanh", 1, 4, 2, Unit::Log, kLibrary},
    {"not", 1, 1},
    {"isnan", 1, 1},
    {"add", 2, 1},
    {"sub", 2, 1},
    {"mul", 2, 1},
    {"div", 2, 0, 1, Unit::Divide},
    {"pow", 2, 4, 2, Unit::Log, kLibrary},
    {"min", 2, 1},
    {"max", 2, 1},
    {"floormod", 2, 4, 1, Unit::Divide, kLibrary},
    {"truncmod", 2, 3, 1, Unit::Divide, kLibrary},
    {"and", 2, 1},
    {"or", 2, 1},
    {"xor", 2, 1},
    {"shl", 2, 1},
    {"shr", 2, 1},
    {"equal", 2, 1},
    {"less", 2, 1},
    {"lessequal", 2, 1},
    {"random", 2, 8, 0, Unit::None, kLibrary},
    {"select", 3, 2},
    {"sum", 1, 1},
    {"product", 1, 1},
    {"minimum", 1, 1},
    {"maximum", 1, 1},
};
static_assert(std::size(kInfo) == kFunctions);

bool well_typed(const ExprNode& node, const std::array<DType, 3>& args) {
  switch (node.fn) {
    case Fn::Cast:
      return true;
    case Fn::IsNan:
      return node.type == DType::Bool;
    case Fn::Equal:
    case Fn::Less:
    case Fn::LessEqual:
      return node.type == DType::Bool && args[0] == args[1];
    case Fn::Random:
      return node.type == DType::F32 && !is_float(args[0]) && !is_float(args[1]);
    case Fn::Select:
      return args[0] == DType::Bool && args[1] == node.type && args[2] == node.type;
    case Fn::Mul:
      if (node.type == DType::F32 && is_half(args[0]) && args[1] == args[0]) return true;
      break;
    case Fn::ReduceSum:
      return args[0] == node.type || (is_float(args[0]) && is_float(node.type));
    default:
      break;
  }
  const bool needs_float = node.fn >= Fn::Sqrt && node.fn <= Fn::Atanh;
  const bool needs_integer =
      node.fn == Fn::Not || (node.fn >= Fn::And && node.fn <= Fn::ShiftRight);
  if (is_float(node.type) ? needs_integer : needs_float) return false;
  return std::all_of(args.begin(), args.begin() + info(node.fn).arity,
                     [&](DType type) { return type == node.type; });
}

}  // namespace

const FnInfo& info(Fn fn) { return kInfo[static_cast<int>(fn)]; }

Fn combiner_of(Fn reduction) {
  constexpr Fn kCombiners[] = {Fn::Add, Fn::Mul, Fn::Min, Fn::Max};
  return kCombiners[static_cast<int>(reduction) - static_cast<int>(Fn::ReduceSum)];
}

Scalar identity_of(Fn reduction, DType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (reduction == Fn::ReduceMin) return scalar_of(type, kInfinity);
  if (reduction == Fn::ReduceMax) return scalar_of(type, type == DType::Bool ? 0 : -kInfinity);
  return scalar_of(type, reduction == Fn::ReduceProduct ? 1 : 0);
}

int32_t Expr::add(const ExprNode& node) {
  const auto found = std::ranges::find(nodes, node);
  const auto index = static_cast<int32_t>(found - nodes.begin());
  if (found == nodes.end()) nodes.push_back(node);
  return index;
}

std::vector<bool> varying_nodes(const Expr& expr, const std::vector<bool>& varying_reads) {
  std::vector<bool> varying;
  for (const ExprNode& node : expr.nodes) {
    bool varies = node.fn == Fn::Load && varying_reads[node.args[0]];
    for (int k = 0; k < info(node.fn).arity; ++k) varies = varies || varying[node.args[k]];
    varying.push_back(varies && !is_reduction(node.fn));
  }
  return varying;
}

std::vector<int> sweep_depths(const Expr& expr) {
  std::vector<int> depths;
  for (const ExprNode& node : expr.nodes) {
    int depth = 0;
    for (int k = 0; k < info(node.fn).arity; ++k) depth = std::max(depth, depths[node.args[k]]);
    depths.push_back(depth + (is_reduction(node.fn) ? 1 : 0));
  }
  return depths;
}

int live_values(const Expr& expr, const std::vector<bool>& among) {
  // A load happens just before its first use, and a constant is part of its instruction.
  const auto count = static_cast<int>(expr.nodes.size());
  std::vector<int> first(count, count), last(count, -1);
  for (int k = 0; k < count; ++k) {
    const ExprNode& node = expr.nodes[k];
    if (!among.empty() && !among[k]) continue;
    if (info(node.fn).arity > 0) first[k] = k;
    for (int n = 0; n < info(node.fn).arity; ++n) {
      if (expr.nodes[node.args[n]].fn == Fn::Constant) continue;
      first[node.args[n]] = std::min(first[node.args[n]], k - 1);
      last[node.args[n]] = k;
    }
  }
  std::vector<int> changes(count + 1);
  for (int k = 0; k < count; ++k) {
    if (first[k] == count) continue;
    ++changes[first[k]];
    --changes[std::max(last[k], first[k] + 1)];
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

void check(const Expr& expr, const std::vector<DType>& read_types) {
  for (int32_t index = 0; index < std::ssize(expr.nodes); ++index) {
    const ExprNode& node = expr.nodes[index];
    if (node.fn == Fn::Load) {
      require(node.args[0] >= 0 && node.args[0] < std::ssize(read_types) &&
                  read_types[node.args[0]] == node.type,
              "an expression loads an operand that is missing or of another type");
      continue;
    }
    std::array<DType, 3> args{};
    for (int k = 0; k < info(node.fn).arity; ++k) {
      require(node.args[k] >= 0 && node.args[k] < index, "an expression is out of order");
      args[k] = expr.nodes[node.args[k]].type;
    }
    require(node.fn == Fn::Constant || well_typed(node, args),
            "{} does not take these operand types (the first is {})", info(node.fn).name,
            name_of(args[0]));
  }
  for (const ExprResult& result : expr.results) {
    require(result.node >= 0 && result.node < std::ssize(expr.nodes), "a result is missing");
  }
}

std::string to_string(const Expr& expr) {
  std::string text;
  for (size_t index = 0; index < expr.nodes.size(); ++index) {
    const ExprNode& node = expr.nodes[index];
    text += fmt::format("v{}:{}=", index, name_of(node.type));
    if (node.fn == Fn::Load) {
      text += fmt::format("read{} ", node.args[0]);
    } else if (node.fn == Fn::Constant) {
      text += is_float(node.type) ? fmt::format("{} ", node.constant.real)
                                  : fmt::format("{} ", node.constant.integer);
    } else {
      const auto* const args = node.args.begin();
      text += fmt::format("{}(v{}) ", info(node.fn).name,
                          fmt::join(args, args + info(node.fn).arity, ",v"));
    }
  }
  text += "->";
  for (const ExprResult& result : expr.results) {
    text += fmt::format(" v{}{}", result.node, result.per_row ? "/row" : "");
  }
  return text;
}

}  // namespace quiltsim
