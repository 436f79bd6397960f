#include "compiler/passes/quantise.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/scales.h"

namespace quiltsim {
namespace {

using Vals = std::vector<Val>;

/// Reads each element's scale.
Access scale_access(const Shape& shape, const Shape& block) {
  Access access = Access::identity(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (block[dim] >= shape[dim]) {
      access.dims[dim] = {};
    } else if (block[dim] > 1) {
      access.digits.push_back({access.dims[dim], block[dim], ceil_div(shape[dim], block[dim])});
      access.dims[dim] = Index::of(static_cast<int32_t>(kMaxRank + access.digits.size() - 1));
    }
  }
  return access;
}

TensorId with_scales(Builder& builder, TensorId x, TensorId scales, const Shape& block,
                     const Formula& formula) {
  const Shape shape = builder.shape(x);
  return builder.compute(shape, {}, {Access::identity(shape.size()), scale_access(shape, block)},
                         {x, scales}, formula);
}

}  // namespace

Quantisation quantisation_for(DType type, const Shape& shape, AxisSet shared, int dim) {
  Quantisation quantisation{type, Shape(shape.size(), 1)};
  for (int k = 0; traits(type).block == 0 && k < std::ssize(shape); ++k) {
    if (shared.has(k)) quantisation.block[k] = shape[k];
  }
  if (traits(type).block > 0) quantisation.block[dim] = traits(type).block;
  return quantisation;
}

TensorId dequantised(Builder& builder, Quantised x, const Shape& block, DType type) {
  return with_scales(builder, x.codes, x.scales, block, [&](const Vals& v) {
    return (v[0].to(DType::F32) * v[1].to(DType::F32)).to(type);
  });
}

TensorId quantise_on_host(Builder& builder, const op::Stored& stored, const TensorInfo& tensor,
                          const Quantisation& quantisation) {
  const auto store = [&](const QuantisedPart& part) {
    op::Stored made{.name = stored.name + std::string(part.scales ? kScalesSuffix : ""),
                    .external = stored.external};
    if (stored.source) made.source = [part, source = stored.source] { return part.of(source()); };
    return builder.stored(made, part.type(), part.shape_for(tensor.shape));
  };
  const TensorId codes = store({quantisation, tensor.type});
  return dequantised(builder, {codes, store({quantisation, tensor.type, true})}, quantisation.block,
                     tensor.type);
}

TensorId quantise_on_host(Builder& builder, op::Input input, const TensorInfo& tensor,
                          const Quantisation& quantisation) {
  input.shape = tensor.shape;
  const auto take = [&](const QuantisedPart& part) {
    input.quantised = part;
    return builder.add(input, {}, {{part.type(), part.shape_for(tensor.shape), tensor.name}})[0];
  };
  const TensorId codes = take({quantisation, tensor.type});
  return dequantised(builder, {codes, take({quantisation, tensor.type, true})}, quantisation.block,
                     tensor.type);
}

Quantised quantised(Builder& builder, TensorId x, const Quantisation& quantisation) {
  const auto& [type, block] = quantisation;
  const ScaleRule rule(type, builder.type(x));
  const Shape shape = builder.shape(x);
  Shape extents = shape;
  AxisSet within;
  Access read = Access::identity(shape.size());
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    if (block[dim] >= shape[dim]) {
      within.add(dim);
    } else if (block[dim] > 1) {
      const auto axis = static_cast<int32_t>(extents.size());
      extents[dim] = ceil_div(shape[dim], block[dim]);
      extents.push_back(block[dim]);
      within.add(axis);
      read.dims[dim] = read.dims[dim] * block[dim] + Index::of(axis);
    }
  }
  const TensorId scales = builder.reshape(
      builder.compute(extents, within, {read}, {x},
                      [&](const Vals& v) {
                        const Val most = call(Fn::ReduceMax, call(Fn::Abs, v[0])).to(DType::F32);
                        return call(Fn::Max, most * rule.factor, rule.least).to(rule.type);
                      }),
      scales_shape(shape, block));
  const TensorId inverses = builder.map(
      {scales}, [&](const Vals& v) { return (1 / v[0].to(DType::F32)).to(rule.working); });
  const DType narrow = type;
  const TensorId codes = with_scales(builder, x, inverses, block, [&](const Vals& v) {
    Val steps = v[0].to(rule.working) * v[1];
    if (!is_float(narrow)) steps = call(Fn::Round, steps);
    const double largest = largest_finite(narrow);
    if (!has_headroom(narrow)) steps = call(Fn::Min, call(Fn::Max, steps, -largest), largest);
    return steps.to(narrow);
  });
  return {codes, scales};
}

TensorId quantise_on_tiles(Builder& builder, TensorId x, const Quantisation& quantisation) {
  return dequantised(builder, quantised(builder, x, quantisation), quantisation.block,
                     builder.type(x));
}

}  // namespace quiltsim
