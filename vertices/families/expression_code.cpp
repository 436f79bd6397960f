#include "vertices/families/expression_code.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "vertices/family.h"
#include "vertices/simd.h"

namespace quiltsim {
namespace {

constexpr int64_t kMostPoints = int64_t{1} << 28;

template <typename Compare>
void compare(const Elements& x, const Elements& y, const Elements& result, Compare holds) {
  for (size_t i = 0; i < result.count; ++i)
    result.integers()[i] = holds(x.reals()[i], y.reals()[i]);
}

bool cast_in_bulk(const Elements& x, const Elements& result) {
  if (in_floats(x.type) && in_floats(result.type)) {
    std::copy_n(x.reals(), result.count, result.reals());
  } else if (!is_float(x.type) && is_narrow(x.type) && in_floats(result.type)) {
    std::copy_n(x.integers(), result.count, result.reals());
  } else if (in_floats(x.type) && is_narrow(result.type)) {
    const NumberType& type = traits(result.type);
    for (size_t i = 0; i < result.count; ++i) {
      const float value = x.reals()[i];
      result.integers()[i] = value >= type.lowest && value <= type.largest
                                 ? static_cast<int64_t>(value)
                                 : cast({.real = value}, x.type, result.type).integer;
    }
  } else {
    return false;
  }
  return true;
}

/// The functions that networks spend their time in. False for the others.
bool apply_in_bulk(Fn fn, const std::array<Elements, 3>& args, const Elements& result) {
  const auto& [x, y, z] = args;
  if (fn == Fn::Select && in_floats(result.type)) {
    for (size_t i = 0; i < result.count; ++i) {
      result.reals()[i] = x.integers()[i] != 0 ? y.reals()[i] : z.reals()[i];
    }
    return true;
  }
  if (fn == Fn::Cast) return cast_in_bulk(x, result);
  if (!in_floats(x.type)) return false;
  if (fn == Fn::Less) {
    compare(x, y, result, std::less{});
  } else if (fn == Fn::LessEqual) {
    compare(x, y, result, std::less_equal{});
  } else if (fn == Fn::Equal) {
    compare(x, y, result, std::equal_to{});
  } else if (fn == Fn::IsNan) {
    compare(x, x, result, std::not_equal_to{});
  } else {
    return simd::apply(fn, x.reals(), y.reals(), result.reals(), result.count);
  }
  return true;
}

/// Evaluates each node over all its points at once. Points are ordered so that the lanes are
/// innermost: by row then column if the lanes are reduced, and the other way round if not.
class ExpressionCode : public DenseCode {
 public:
  ExpressionCode(Expr expr, const Kernel& kernel, const Vertex& vertex)
      : expr_(std::move(expr)),
        read_count_(vertex.reads.size()),
        rows_(volume(vertex.extents, all_axes(vertex) - kernel.reduced)),
        columns_(volume(vertex.extents, kernel.reduced)),
        rows_outside_(kernel.reduced.has(kernel.lane_axis)) {
    require(rows_ * columns_ <= kMostPoints,
            "one tile would hold {} points of an op at once; values need at most 2^28",
            rows_ * columns_);
    const AxisOrder rows = order_of(all_axes(vertex) - kernel.reduced, kernel.lane_axis);
    const AxisOrder columns = order_of(kernel.reduced, kernel.lane_axis);
    const AxisOrder points = rows_outside_ ? rows + columns : columns + rows;
    for (const Operand& read : vertex.reads) {
      const bool per_row = (read.access.axes() & kernel.reduced).empty();
      views.emplace_back(read, vertex.extents, per_row ? rows : points);
    }
    for (size_t k = 0; k < vertex.writes.size(); ++k) {
      views.emplace_back(vertex.writes[k], vertex.extents,
                         expr_.results[k].per_row ? rows : points);
    }
  }

  void run(std::byte* sram, std::span<const Address> operands,
           std::span<std::byte> scratch) const override {
    Workspace workspace(scratch);
    std::vector<Elements> values;
    values.reserve(expr_.nodes.size());
    for (const ExprNode& node : expr_.nodes) {
      if (node.fn == Fn::Load) {
        values.push_back(read(node.args[0], sram, operands, workspace));
        continue;
      }
      values.push_back(evaluate(node, values, workspace));
      values.back().round();
    }
    for (size_t k = read_count_; k < views.size(); ++k) {
      const Elements& result = values[expr_.results[k - read_count_].node];
      views[k].store(spread(result, views[k].count(), workspace), sram + operands[k], workspace);
    }
  }

 private:
  size_t position(size_t row, size_t column) const {
    return rows_outside_ ? row * columns_ + column : column * rows_ + row;
  }

  /// Repeats a per-row value over its row, if `count` asks for every point.
  Elements spread(const Elements& value, size_t count, Workspace& workspace) const {
    if (value.count >= count) return value;
    const Elements full = workspace.values(value.type, count);
    const auto repeat = [&](const auto* from, auto* to) {
      if (rows_outside_) {
        for (size_t row = 0; row < rows_; ++row) to = std::fill_n(to, columns_, from[row]);
      } else {
        for (size_t column = 0; column < columns_; ++column) to = std::copy_n(from, rows_, to);
      }
    };
    in_floats(value.type) ? repeat(value.reals(), full.reals())
                          : repeat(value.integers(), full.integers());
    return full;
  }

  Elements evaluate(const ExprNode& node, const std::vector<Elements>& values,
                    Workspace& workspace) const {
    if (node.fn == Fn::Detach) return values[node.args[0]];
    const int arity = info(node.fn).arity;
    size_t count = is_reduction(node.fn) ? rows_ * columns_ : rows_;
    for (int k = 0; k < arity; ++k) count = std::max(count, values[node.args[k]].count);
    std::array<Elements, 3> args;
    for (int k = 0; k < arity; ++k) args[k] = spread(values[node.args[k]], count, workspace);
    if (is_reduction(node.fn)) return reduce(node, args[0], workspace);

    const Elements result = workspace.values(node.type, count);
    if (node.fn == Fn::Constant) {
      result.fill(node.constant);
    } else if (!apply_in_bulk(node.fn, args, result)) {
      const auto argument = [&](int k, size_t i) { return k < arity ? args[k].at(i) : Scalar{}; };
      for (size_t i = 0; i < count; ++i) {
        result.set(i, apply(node.fn, node.type, args[arity - 1].type, argument(0, i),
                            argument(1, i), argument(2, i)));
      }
    }
    return result;
  }

  Elements reduce(const ExprNode& node, const Elements& points, Workspace& workspace) const {
    const Fn combiner = combiner_of(node.fn);
    const Elements result = workspace.values(node.type, rows_);
    result.fill(identity_of(node.fn, node.type));
    if (in_floats(node.type) && in_floats(points.type) && !rows_outside_) {
      for (size_t column = 0; column < columns_; ++column) {
        simd::apply(combiner, result.reals(), points.reals() + column * rows_, result.reals(),
                    rows_);
      }
      return result;
    }
    const DType type = traits(node.type).summed_in;
    float partial[simd::kPadding];
    for (size_t row = 0; row < rows_; ++row) {
      Scalar total = result.at(row);
      size_t column = 0;
      if (in_floats(type) && in_floats(points.type) && columns_ >= 2 * std::size(partial)) {
        std::ranges::fill(partial, total.real);
        for (; column + std::size(partial) <= columns_; column += std::size(partial)) {
          simd::apply(combiner, partial, points.reals() + position(row, column), partial,
                      std::size(partial));
        }
        for (const float part : partial) total = apply(combiner, type, type, total, {.real = part});
      }
      for (; column < columns_; ++column) {
        total = apply(combiner, type, type, total, points.at(position(row, column)));
      }
      result.set(row, total);
    }
    return result;
  }

  Expr expr_;
  size_t read_count_;
  size_t rows_;
  size_t columns_;
  bool rows_outside_;
};

}  // namespace

std::unique_ptr<DenseCode> expression_code(const Expr& expr, const Kernel& kernel,
                                           const Vertex& vertex) {
  return std::make_unique<ExpressionCode>(expr, kernel, vertex);
}

}  // namespace quiltsim
