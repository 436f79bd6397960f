#include "compiler/autodiff/sketch.h"

#include <algorithm>
#include <optional>

#include "compiler/graph/adjoint.h"

namespace quiltsim {
namespace {

/// If the access reads the whole tensor and gives each dimension an axis to itself, the axes of
/// the dimensions that are longer than 1.
std::optional<std::vector<int>> plain_axes(const Access& access, const Shape& extents,
                                           const Shape& shape) {
  if (!access.guards.empty()) return {};
  std::vector<int> axes;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) continue;
    if (access.dims[dim].terms.empty()) return {};
    const int axis = access.dims[dim].terms[0].variable;
    if (access.dims[dim] != Index::of(axis) || extents[axis] != shape[dim] ||
        std::ranges::count(axes, axis) != 0) {
      return {};
    }
    axes.push_back(axis);
  }
  return axes;
}

/// The sum as a view of `x`, if it adds nothing up.
TensorId as_view(Builder& builder, const op::Compute& terms, TensorId x, const Access& target,
                 const Shape& shape) {
  const auto from = plain_axes(terms.reads[0], terms.extents, builder.shape(x));
  const auto to = plain_axes(target, terms.extents, shape);
  if (!from || !to || element_count(shape) != element_count(terms.extents)) return {};
  std::vector<int> order;
  Shape narrow = shape;
  auto axis = to->begin();
  for (int64_t& extent : narrow) {
    if (extent == 1) continue;
    const auto found = std::ranges::find(*from, *axis++);
    if (found == from->end()) {
      extent = 1;
    } else {
      order.push_back(static_cast<int>(found - from->begin()));
    }
  }
  if (!std::ranges::is_sorted(order)) {
    Shape squeezed = builder.shape(x);
    std::erase(squeezed, 1);
    x = builder.transpose(builder.reshape(x, squeezed), order);
  }
  return builder.broadcast(builder.reshape(x, narrow), shape);
}

/// Whether inverting the access visits points outside the iteration space.
bool has_window(const Access& target) {
  AxisSet seen;
  for (const Index& index : target.dims) {
    if (index.terms.size() > 1 || !(seen & target.axes_of(index)).empty()) return true;
    seen = seen | target.axes_of(index);
  }
  return !target.guards.empty();
}

/// Whether the expression is its only read times constants, and so is zero where that read is.
bool is_scaled_read(const op::Compute& terms) {
  return terms.reads.size() == 1 &&
         std::ranges::all_of(std::get<Expr>(terms.body).nodes, [](const ExprNode& node) {
           return node.fn == Fn::Load || node.fn == Fn::Constant || node.fn == Fn::Cast ||
                  node.fn == Fn::Mul || node.fn == Fn::Neg;
         });
}

}  // namespace

Val Sketch::read(TensorId tensor, Access access) {
  size_t k = 0;
  while (k < inputs_.size() && (inputs_[k] != tensor || reads_[k] != access)) ++k;
  if (k == inputs_.size()) {
    inputs_.push_back(tensor);
    reads_.push_back(std::move(access));
  }
  return Val::load(expr_, static_cast<int32_t>(k), builder_.type(tensor));
}

Val Sketch::read(TensorId tensor) {
  return read(tensor, broadcast_access(builder_.shape(tensor), extents_.size()));
}

Sketch::Cut Sketch::cut(const std::vector<Val>& values, const Shape& extents) const {
  std::vector<bool> used(expr_.nodes.size());
  for (const Val value : values) used[value.node()] = true;
  for (size_t k = used.size(); k-- > 0;) {
    const ExprNode& node = expr_.nodes[k];
    for (int arg = 0; used[k] && arg < info(node.fn).arity; ++arg) used[node.args[arg]] = true;
  }
  Cut result{{.extents = extents}};
  Expr& expr = result.compute.body.emplace<Expr>();
  std::vector<int32_t> renumbered(used.size());
  for (size_t k = 0; k < used.size(); ++k) {
    if (!used[k]) continue;
    ExprNode node = expr_.nodes[k];
    for (int arg = 0; arg < info(node.fn).arity; ++arg) node.args[arg] = renumbered[node.args[arg]];
    if (node.fn == Fn::Load) {
      result.inputs.push_back(inputs_[node.args[0]]);
      result.compute.reads.push_back(reads_[node.args[0]]);
      node.args[0] = static_cast<int32_t>(result.inputs.size() - 1);
    }
    renumbered[k] = expr.add(node);
  }
  for (const Val value : values) expr.results.push_back({renumbered[value.node()]});
  return result;
}

std::vector<TensorId> Sketch::points(const std::vector<Val>& values) {
  Cut op = cut(values, extents_);
  return builder_.compute(std::move(op.compute), std::move(op.inputs));
}

std::vector<TensorId> Sketch::rows(const std::vector<Val>& values, AxisSet reduced) {
  Cut op = cut(values, extents_);
  Expr& expr = std::get<Expr>(op.compute.body);
  if (std::ranges::any_of(expr.nodes, is_reduction, &ExprNode::fn)) {
    op.compute.reduced = reduced;
    for (ExprResult& result : expr.results) result.per_row = true;
  } else {
    op.compute.extents = row_shape(extents_, reduced);
  }
  return builder_.compute(std::move(op.compute), std::move(op.inputs));
}

TensorId Sketch::sum_points(Val term, const Access& target, const Shape& shape) {
  return sum(cut({term}, extents_), target, shape);
}

TensorId Sketch::sum_rows(Val term, const Access& target, const Shape& shape) {
  return sum(cut({term}, row_shape(extents_, reduced_)), target, shape);
}

TensorId Sketch::sum(Cut terms, const Access& target, const Shape& shape) {
  op::Compute& compute = terms.compute;
  if (std::get<Expr>(compute.body).nodes.size() == 1 && terms.inputs.size() == 1) {
    const TensorId view = as_view(builder_, compute, terms.inputs[0], target, shape);
    if (view.valid()) return view;
  }
  if (!has_window(target) || is_scaled_read(compute)) {
    return sum_into(builder_, std::move(compute), terms.inputs, target, shape);
  }
  // Outside the space a formula could give 0 / 0, so it is computed first, along the axes that it
  // varies on.
  AxisSet constant = AxisSet::first(extents_.size());
  for (const Access& read : compute.reads) constant = constant - read.axes();
  Sketch whole(builder_, compute.extents);
  compute.extents = row_shape(compute.extents, constant);
  const TensorId computed = builder_.compute(std::move(compute), std::move(terms.inputs))[0];
  return whole.sum_points(whole.read(computed), target, shape);
}

TensorId sum_through(Builder& builder, TensorId x, const Access& target, const Shape& shape) {
  Sketch sketch(builder, builder.shape(x));
  return sketch.sum_points(sketch.read(x), target, shape);
}

TensorId sum_to(Builder& builder, TensorId x, const Shape& shape) {
  return sum_through(builder, x, broadcast_access(shape, builder.rank(x)), shape);
}

}  // namespace quiltsim
