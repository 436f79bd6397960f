#include "compiler/autodiff/rules.h"

#include <algorithm>

#include "compiler/graph/adjoint.h"

namespace quiltsim {
namespace {

/// Reads a Compute's own result from its iteration space.
Access result_access(const op::Compute& compute) {
  return broadcast_access(row_shape(compute.extents, compute.reduced), compute.extents.size());
}

void product_gradient(const Backward& backward, const op::Compute& product) {
  for (const size_t k : {0, 1}) {
    if (!backward.wanted[k]) continue;
    const op::Compute terms{
        product.extents, {}, {result_access(product), product.reads[1 - k]}, op::Product{}};
    backward.give(k, sum_into(backward.builder, terms,
                              {backward.output_gradients[0], backward.op.inputs[1 - k]},
                              product.reads[k], backward.input_shape(k)));
  }
}

void give_through_read(const Backward& backward, const op::Compute& compute, size_t k,
                       TensorId points) {
  backward.give(k,
                sum_through(backward.builder, points, compute.reads[k], backward.input_shape(k)));
}

void gather_gradient(const Backward& backward, const op::Compute& gather, int axis) {
  const AxisSet summed =
      AxisSet::first(gather.extents.size()) - gather.reads[0].axes() - AxisSet::of(axis);
  const op::Compute scatter{
      gather.extents, summed, {result_access(gather), gather.reads[1]}, op::Scatter{axis}};
  give_through_read(
      backward, gather, 0,
      backward.builder.compute(scatter, {backward.output_gradients[0], backward.op.inputs[1]})[0]);
}

void scatter_gradient(const Backward& backward, const op::Compute& compute,
                      const op::Scatter& scatter) {
  if (scatter.reduction == Fn::ReduceProduct)
    backward.refuse_gradient("it scatters by multiplying");
  Builder& builder = backward.builder;
  const TensorId indices = backward.op.inputs[1];
  const AxisSet axis = AxisSet::of(scatter.axis);
  const auto at_updates = [&](TensorId rows) {
    const op::Compute gather{compute.extents,
                             axis,
                             {result_access(compute), compute.reads[1]},
                             op::Gather{scatter.axis}};
    return builder.compute(gather, {rows, indices})[0];
  };
  TensorId gradient = at_updates(backward.output_gradients[0]);
  if (scatter.reduction != Fn::ReduceSum) {  // The updates that tie for the extreme share it.
    Sketch sketch(builder, row_shape(compute.extents, axis));
    const Val update = sketch.read(backward.op.inputs[0], compute.reads[0]);
    const Val wins = call(Fn::Equal, update, sketch.read(at_updates(backward.op.outputs[0])));
    const TensorId marks = sketch.points({wins.to(update.type())})[0];
    const op::Compute count{
        compute.extents,
        compute.reduced,
        {broadcast_access(builder.shape(marks), compute.extents.size()), compute.reads[1]},
        op::Scatter{scatter.axis}};
    const Val winners = sketch.read(at_updates(builder.compute(count, {marks, indices})[0]));
    gradient =
        sketch.points({select(wins, sketch.read(gradient) / winners, update.constant(0))})[0];
  }
  give_through_read(backward, compute, 0, gradient);
}

void compute_gradient(const Backward& backward, const op::Compute& compute) {
  if (std::ranges::any_of(compute.reads, [](const Access& read) { return !read.digits.empty(); })) {
    backward.refuse_gradient("its addressing is not affine");
  }
  std::visit(Overloaded{
                 [&](const Expr&) {
                   (is_max_pool(backward.builder.graph(), backward.op)
                        ? max_pool_gradient
                        : expression_gradient)(backward, compute);
                 },
                 [&](op::Product) { product_gradient(backward, compute); },
                 [&](op::Gather gather) { gather_gradient(backward, compute, gather.axis); },
                 [&](op::Scatter scatter) { scatter_gradient(backward, compute, scatter); },
                 [&](op::Assemble) {
                   for (size_t k = 0; k < compute.reads.size(); ++k) {
                     if (!backward.wanted[k]) continue;
                     give_through_read(backward, compute, k, backward.output_gradients[0]);
                   }
                 },
             },
             compute.body);
}

void concat_gradient(const Backward& backward, int axis) {
  int64_t start = 0;
  for (size_t k = 0; k < backward.op.inputs.size(); ++k) {
    const int64_t extent = backward.input_shape(k)[axis];
    if (backward.wanted[k]) {
      backward.give(k, backward.builder.slice(backward.output_gradients[0], axis, start, extent));
    }
    start += extent;
  }
}

std::vector<int> inverse(const std::vector<int>& order) {
  std::vector<int> result(order.size());
  for (int k = 0; k < std::ssize(order); ++k) result[order[k]] = k;
  return result;
}

}  // namespace

void Backward::refuse_gradient(std::string_view reason) const {
  refuse("node '{}' ({}) has no gradient, because {}; freeze the parameters that come before it",
         op.origin.name, op.origin.kind, reason);
}

void grow_gradient(const Backward& backward) {
  Builder& builder = backward.builder;
  const TensorId gradient = backward.output_gradients[0];
  std::visit(Overloaded{
                 [&](op::Reshape) {
                   backward.give(0, builder.reshape(gradient, backward.input_shape(0)));
                 },
                 [&](const op::Transpose& transpose) {
                   backward.give(0, builder.transpose(gradient, inverse(transpose.order)));
                 },
                 [&](op::Broadcast) {
                   backward.give(0, sum_to(builder, gradient, backward.input_shape(0)));
                 },
                 [&](op::Concat concat) { concat_gradient(backward, concat.axis); },
                 [&](const op::Compute& compute) { compute_gradient(backward, compute); },
                 [&](const op::Norm& norm) { norm_gradient(backward, norm); },
                 [&](const op::Softmax& softmax) { softmax_gradient(backward, softmax); },
                 [&](const auto&) { backward.refuse_gradient("there is no rule for it"); },
             },
             backward.op.body);
}

}  // namespace quiltsim
