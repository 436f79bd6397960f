#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/formula.h"
#include "compiler/passes/passes.h"
#include "vertices/lanes.h"

namespace quiltsim {
namespace {

/// Whole numbers up to this are exact in fp32.
constexpr double kExactInFloats = 1 << 24;

op::Compute& compute_of(Op& op) { return *op.as<op::Compute>(); }
op::Product& product_of(Op& op) { return std::get<op::Product>(compute_of(op).body); }

Access aligned(const Shape& extents) {
  Access access = Access::identity(extents.size());
  simplify(access, extents);
  return access;
}

/// Tiles have no matrix instructions for wide integers or fp64, and a product with no sum needs
/// none.
void make_expression(const Graph& graph, Op& op) {
  Expr expr;
  const DType type = graph.type(op.inputs[0]);
  op::Compute& compute = compute_of(op);
  Val value = Val::load(expr, 0, type) * Val::load(expr, 1, type);
  if (volume(compute.extents, compute.reduced) > 1) {
    value = call(Fn::ReduceSum, value);
  } else {
    compute.reduced = {};
  }
  expr.results = {{value.node(), !compute.reduced.empty()}};
  compute.body = expr;
}

/// Whether an op's only use of a tensor is to cast it to floats.
bool only_casts(const Graph& graph, const Op& op, TensorId tensor) {
  const Expr* expr = expr_of(op);
  if (!expr) return false;
  const auto loads = [&](int32_t node) {
    return expr->nodes[node].fn == Fn::Load && op.inputs[expr->nodes[node].args[0]] == tensor;
  };
  const auto needs_integer = [&](const ExprNode& node) {
    return std::any_of(node.args.begin(), node.args.begin() + info(node.fn).arity, loads) &&
           (node.fn != Fn::Cast || !holds(DType::F32, node.type) || !is_float(node.type));
  };
  return graph.type(tensor) == DType::I32 && std::ranges::none_of(expr->nodes, needs_integer) &&
         std::ranges::none_of(expr->results, loads, &ExprResult::node);
}

/// Lets integer products give fp32 where that is all their readers want.
void skip_integer_sums(Graph& graph) {
  Table<TensorId, bool> skipped(graph.tensors.size());
  for (const Op& op : graph.ops) {
    for (const TensorId input : op.inputs)
      skipped[input] = skipped[input] && only_casts(graph, op, input);
    const auto* compute = op.as<op::Compute>();
    const auto* product = compute ? std::get_if<op::Product>(&compute->body) : nullptr;
    if (product && product->operands == DType::I32) skipped[op.outputs[0]] = true;
  }
  for (Op& op : graph.ops) {
    if (!op.outputs.empty() && skipped[op.outputs[0]]) {
      graph.tensors[op.outputs[0]].type = DType::F32;
      product_of(op).operands = DType::F32;
    }
    if (!expr_of(op)) continue;
    for (ExprNode& node : expr_of(op)->nodes) {
      if (node.fn == Fn::Load && skipped[op.inputs[node.args[0]]]) node.type = DType::F32;
    }
  }
}

/// Rewrites one product, and appends it with whatever must follow it.
class ProductRewriter {
 public:
  ProductRewriter(Graph& graph, Op op, const Machine& machine, Partials partials)
      : graph_(graph),
        op_(std::move(op)),
        compute_(compute_of(op_)),
        product_(product_of(op_)),
        machine_(machine),
        partials_(partials),
        result_(op_.outputs[0]),
        result_type_(graph.type(result_)),
        decoded_(product_.operands.value_or(stored(0))) {}

  void run() {
    const MatrixMode* mode = best_mode();
    if (mode) product_.operands = mode->types.operands;
    if (!is_float(result_type_)) {
      if (mode && is_float(mode->types.sums)) return sum_exactly();
      return graph_.ops.push_back(std::move(op_));
    }
    const bool narrow_sums = mode ? is_half(mode->types.sums) : partials_ == result_type_;
    if (narrow_sums) return graph_.ops.push_back(std::move(op_));
    Op after = after_sums();
    if (after.inputs.size() == 1 && result_type_ == DType::F32) op_.outputs = {result_};
    graph_.ops.push_back(op_);
    if (op_.outputs[0] != result_) graph_.ops.push_back(std::move(after));
  }

 private:
  DType stored(int operand) const { return graph_.type(op_.inputs[operand]); }
  bool varies(std::optional<int> read, AxisSet axes) const {
    return read && !(compute_.reads[*read].address_axes() & axes).empty();
  }

  bool suits_sums(const MatrixMode& mode) const {
    const auto [operands, sums] = mode.types;
    return !is_half(sums) ||
           (sums == result_type_ && (partials_ ? partials_ == sums : is_narrow(operands)));
  }

  bool takes(const MatrixMode& mode, int operand) const {
    const auto [operands, sums] = mode.types;
    if (mode_type(stored(operand)) != operands && !holds(operands, stored(operand))) return false;
    const auto [zero_point, scale] = coding_of(product_.codings, operand);
    if (!is_narrow(operands)) {
      const bool scaled_first = scale && (is_half(sums) || varies(scale, compute_.reduced));
      return !scaled_first || holds(operands, decoded_);
    }
    // The unit has one zero point and scale for all its inputs, or for each block of its own type.
    const int64_t least = traits(operands).block > 0 ? traits(operands).block : mode.inputs;
    const int depth = longest(compute_.reduced, compute_.extents);
    const auto lasts = [&](std::optional<int> read) {
      return !read || block_along(compute_.reads[*read], depth) >= least;
    };
    return lasts(zero_point) && lasts(scale);
  }

  const MatrixMode* best_mode() const {
    const auto rank = [&](const MatrixMode& mode) {
      const auto [operands, sums] = mode.types;
      const int conversions =
          (mode_type(stored(0)) != operands) + (mode_type(stored(1)) != operands);
      return std::tuple(bits_of(operands), conversions, partials_ != sums,
                        -mode.products_per_cycle());
    };
    const MatrixMode* best = nullptr;
    for (const MatrixMode& mode : machine_.tile.matrix.modes) {
      if (mode.present() && suits_sums(mode) && takes(mode, 0) && takes(mode, 1) &&
          (!best || rank(mode) < rank(*best))) {
        best = &mode;
      }
    }
    return best;
  }

  TensorId take_sums() {
    const Shape shape = row_shape(compute_.extents, compute_.reduced);
    return op_.outputs[0] = graph_.tensors.add({DType::F32, shape, op_.origin.name});
  }

  void drop_read(int read) {
    compute_.reads.erase(compute_.reads.begin() + read);
    op_.inputs.erase(op_.inputs.begin() + read);
    for (Coding& coding : product_.codings) {
      for (std::optional<int>* k : {&coding.zero_point, &coding.scale}) {
        if (*k == read) k->reset();
        if (*k > read) --**k;
      }
    }
  }

  /// The op that scales and rounds the sums. It takes those scales away from the product.
  Op after_sums() {
    const Shape shape = graph_.shape(result_);
    Op after{op::Compute{shape}, {}, {result_}, op_.stamp()};
    Expr& expr = *expr_of(after);
    Val value(expr, add_read(graph_, after, take_sums(), aligned(shape)));
    for (const Coding& coding : product_.codings) {
      if (!coding.scale || varies(coding.scale, compute_.reduced)) continue;
      Access access = compute_.reads[*coding.scale];
      std::erase_if(access.guards, [&](const Guard& guard) {
        return !(access.axes_of(guard.index) & compute_.reduced).empty();
      });
      simplify(access, shape);
      const Val scale(expr, add_read(graph_, after, op_.inputs[*coding.scale], access));
      value = value * scale.to(DType::F32);
      drop_read(*coding.scale);
    }
    expr.results = {{value.to(result_type_).node()}};
    return after;
  }

  double largest_term() const {
    double term = 1;
    for (const int operand : {0, 1}) {
      const NumberType& type = traits(stored(operand));
      term *= coding_of(product_.codings, operand).zero_point
                  ? type.largest - type.lowest
                  : std::max(type.largest, -type.lowest);
    }
    return term;
  }

  /// Cuts an integer sum into pieces that are exact in fp32, and adds those as integers.
  void sum_exactly() {
    const int axis = longest(compute_.reduced, compute_.extents);
    const int64_t whole = compute_.extents[axis];
    const auto across = volume(compute_.extents, compute_.reduced - AxisSet::of(axis));
    const auto most = static_cast<std::uint64_t>(kExactInFloats / largest_term() / across);
    const auto piece_axis = static_cast<int32_t>(compute_.extents.size());
    if (most == 0 || piece_axis == kMaxRank) {
      product_.operands = result_type_;
      return graph_.ops.push_back(std::move(op_));
    }
    const int64_t length = std::cmp_less_equal(whole, most) ? whole : std::bit_floor(most);
    op::Compute adding{graph_.shape(result_), AxisSet::of(axis), {aligned(graph_.shape(result_))}};
    adding.extents[axis] = ceil_div(whole, length);
    adding.reads[0].dims.push_back(Index::of(axis));
    simplify(adding.reads[0], adding.extents);
    Expr& expr = adding.body.emplace<Expr>();
    const Val piece = Val::load(expr, 0, DType::F32).to(result_type_);
    expr.results = {{call(Fn::ReduceSum, piece).node(), true}};

    std::vector<Index> axes = Access::identity(piece_axis).dims;
    axes[axis] = axes[axis] + Index::of(piece_axis) * length;
    compute_.extents[axis] = length;
    compute_.extents.push_back(adding.extents[axis]);
    for (Access& read : compute_.reads) {
      read = substitute(read, axes);
      read.guards.push_back({axes[axis], whole});
      simplify(read, compute_.extents);
    }
    const TensorId pieces = take_sums();
    graph_.ops.push_back(op_);
    graph_.ops.push_back({std::move(adding), {pieces}, {result_}, op_.stamp()});
  }

  Graph& graph_;
  Op op_;
  op::Compute& compute_;
  op::Product& product_;
  const Machine& machine_;
  const Partials partials_;
  const TensorId result_;
  const DType result_type_;
  const DType decoded_;  ///< What the model multiplies in.
};

}  // namespace

void choose_modes(Graph& graph, const Machine& machine, Partials partials) {
  skip_integer_sums(graph);
  for (Op& op : std::exchange(graph.ops, {})) {
    const auto* compute = op.as<op::Compute>();
    if (compute && std::holds_alternative<op::Product>(compute->body)) {
      const DType type = graph.type(op.outputs[0]);
      const bool is_plain =
          volume(compute->extents, compute->reduced) == 1 || !is_float(type) || type == DType::F64;
      if (product_of(op).operands || !is_plain) {
        ProductRewriter(graph, std::move(op), machine, partials).run();
        continue;
      }
      make_expression(graph, op);
    }
    graph.ops.push_back(std::move(op));
  }
}

}  // namespace quiltsim
