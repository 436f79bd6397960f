#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/graph/editing.h"
#include "compiler/graph/formula.h"
#include "compiler/passes/narrow_types.h"
#include "compiler/passes/operand_trace.h"

namespace quiltsim {
namespace {

/// (codes - zero point) * scale.
struct Decoding {
  Read codes;
  std::optional<Read> zero_point, scale;
};

/// Takes an expression apart, from its result down.
class DecodingMatcher {
 public:
  DecodingMatcher(const Op& op, const Read& read, const Shape& extents)
      : op_(op), nodes_(expr_of(op)->nodes), read_(read), extents_(extents) {}

  std::optional<Decoding> match() {
    node_ = &nodes_[expr_of(op_)->results[0].node];
    if (is_narrow(node_->type)) return {};
    node_ = &uncast(*node_);
    Decoding decoding;
    if (is_float(node_->type)) decoding.scale = take(Fn::Mul);
    decoding.zero_point = take(Fn::Sub);
    if (node_->fn != Fn::Load || !is_narrow(node_->type) || node_->type == DType::E8M0) return {};
    decoding.codes = read_of(*node_);
    return decoding;
  }

 private:
  /// Skips the casts that neither truncate nor wrap.
  const ExprNode& uncast(const ExprNode& node) const {
    if (node.fn != Fn::Cast || is_narrow(node.type) || node.type == DType::Bool) return node;
    const ExprNode& argument = nodes_[node.args[0]];
    const bool widens =
        is_narrow(argument.type) && !is_float(argument.type) && traits(node.type).lowest < 0;
    return is_float(node.type) || widens ? uncast(argument) : node;
  }

  /// If the node applies `fn` to something and a load: that read, going on with the something.
  std::optional<Read> take(Fn fn) {
    if (node_->fn != fn || is_narrow(node_->type)) return {};
    const ExprNode& load = uncast(nodes_[node_->args[1]]);
    if (load.fn != Fn::Load || bits_of(load.type) > (fn == Fn::Sub ? 8 : 32)) return {};
    node_ = &uncast(nodes_[node_->args[0]]);
    return read_of(load);
  }

  Read read_of(const ExprNode& load) const {
    Access access = compose(read_.access, op_.as<op::Compute>()->reads[load.args[0]]);
    simplify(access, extents_);
    return {op_.inputs[load.args[0]], std::move(access)};
  }

  const Op& op_;
  const std::vector<ExprNode>& nodes_;
  const Read& read_;
  const Shape& extents_;
  const ExprNode* node_ = nullptr;
};

/// The axis that reaches a tensor only as the number of a block, in a dimension of its own; or -1.
int blocked_axis(const Access& access) {
  if (access.digits.size() != 1 || std::ranges::count(access.dims, Index::of(kMaxRank)) != 1)
    return -1;
  const AxisSet axes = access.axes_of(access.digits[0].base);
  const auto moves = [&](const Index& index) { return !(access.axes_of(index) & axes).empty(); };
  const bool is_alone = std::has_single_bit(axes.bits) && access.guards.empty() &&
                        std::ranges::count_if(access.dims, moves) == 1;
  return is_alone ? std::countr_zero(axes.bits) : -1;
}

class DecodingFuser {
 public:
  explicit DecodingFuser(Graph& graph) : graph_(graph), trace_(graph) {}

  void run() {
    const auto decodes = [&](const Op& op) {
      return contraction_of(graph_, op) ? decoding_of(op, 0) || decoding_of(op, 1)
                                        : is_lookup(op) && decoding_of(op, 0);
    };
    if (std::ranges::none_of(graph_.ops, decodes)) return;
    for (const Op& op : graph_.ops) {
      if (contraction_of(graph_, op)) {
        fuse_into_product(op);
      } else if (const auto table = is_lookup(op) ? decoding_of(op, 0) : std::nullopt) {
        decode_after_lookup(op, *table);
      } else {
        ops_.push_back(op);
      }
    }
    graph_.ops = std::move(ops_);
  }

 private:
  std::optional<Decoding> decoding_of(const Op& op, size_t k) const {
    const Read read = trace_.source(op, k);
    const Op& maker = trace_.maker(read.tensor);
    const DType type = graph_.type(read.tensor), wanted = graph_.type(op.inputs[k]);
    if (maker.as<op::Stored>() && type != wanted && holds(wanted, type)) return Decoding{read};
    const auto* compute = maker.as<op::Compute>();
    if (!expr_of(maker) || !compute->reduced.empty() || maker.outputs.size() > 1 ||
        read.access.fill != Scalar{} ||
        !std::ranges::all_of(compute->reads, &std::vector<Guard>::empty, &Access::guards)) {
      return {};
    }
    return DecodingMatcher(maker, read, op.as<op::Compute>()->extents).match();
  }

  void fuse_into_product(Op op) {
    op::Compute& compute = *op.as<op::Compute>();
    auto& product = std::get<op::Product>(compute.body);
    const std::array decodings = {decoding_of(op, 0), decoding_of(op, 1)};
    const DType type = graph_.type(op.outputs[0]);
    // Integers go to the matrix unit only if both are narrow.
    const bool suits = is_float(type) || (type == DType::I32 && decodings[0] && decodings[1]);
    const auto added = [&](const std::optional<Read>& read) -> std::optional<int> {
      if (!read) return {};
      op.inputs.push_back(read->tensor);
      compute.reads.push_back(read->access);
      return static_cast<int>(op.inputs.size()) - 1;
    };
    for (const int k : {0, 1}) {
      if (!suits || !decodings[k] || coding_of(product.codings, k) != Coding{}) continue;
      product.operands = type;
      product.codings.resize(2);
      product.codings[k] = {added(decodings[k]->zero_point), added(decodings[k]->scale)};
      op.inputs[k] = decodings[k]->codes.tensor;
      compute.reads[k] = decodings[k]->codes.access;
    }
    ops_.push_back(std::move(op));
  }

  /// Picks the rows of one part of a table as they are stored, and spreads them afterwards.
  Read looked_up(const Op& lookup, const Read& part) {
    Op op = lookup;
    op::Compute& compute = *op.as<op::Compute>();
    if ((part.access.axes() & compute.reduced).empty()) return part;
    op.inputs[0] = part.tensor;
    Access& table = compute.reads[0] = part.access;
    const AxisSet axes = table.axes() | compute.reads[1].axes();
    compute.extents = row_shape(compute.extents, AxisSet::first(kMaxRank) - axes);
    Access spread = Access::identity(compute.extents.size());
    const int axis = blocked_axis(table);
    if (axis >= 0 && !(compute.reduced | compute.reads[1].axes()).has(axis)) {
      compute.extents[axis] = table.digits[0].modulus;
      spread.digits = std::exchange(table.digits, {});
      std::swap(spread.dims[axis], *std::ranges::find(table.dims, Index::of(kMaxRank)));
    }
    const DType type = graph_.type(part.tensor);
    const DType picked = !is_narrow(type)          ? type
                         : holds(DType::F16, type) ? DType::F16
                                                   : DType::F32;
    const Shape shape = row_shape(compute.extents, compute.reduced);
    op.outputs = {graph_.tensors.add({picked, shape, op.origin.name})};
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == 1) spread.dims[dim] = {};
    }
    simplify(spread, graph_.shape(lookup.outputs[0]));
    return {ops_.emplace_back(std::move(op)).outputs[0], spread};
  }

  void decode_after_lookup(const Op& lookup, const Decoding& table) {
    const TensorId result = lookup.outputs[0];
    Op after{op::Compute{graph_.shape(result)}, {}, {result}, lookup.stamp()};
    Expr& expr = *expr_of(after);
    const auto load = [&](const Read& part) {
      const auto [tensor, access] = looked_up(lookup, part);
      return Val(expr, add_read(graph_, after, tensor, access)).to(DType::F32);
    };
    Val value = load(table.codes);
    if (table.zero_point) value = value - load(*table.zero_point);
    if (table.scale) value = value * load(*table.scale);
    expr.results = {{value.to(graph_.type(result)).node()}};
    ops_.push_back(std::move(after));
  }

  Graph& graph_;
  const OperandTrace trace_;
  std::vector<Op> ops_;
};

}  // namespace

void fuse_decoding(Graph& graph) { DecodingFuser(graph).run(); }

}  // namespace quiltsim
