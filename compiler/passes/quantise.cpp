#include "compiler/passes/quantise.h"

#include <algorithm>
#include <cmath>

namespace quiltsim {
namespace {

using Vals = std::vector<Val>;

/// Whether scaled values stay in range unclamped. An 8-bit float can spare a binade for that.
bool has_headroom(DType type) { return mode_type(type) == DType::E4M3; }

/// A block's scale is its largest magnitude times `factor`, at least `least`, in `type`.
struct ScaleRule {
  ScaleRule(DType codes, DType values) {
    const NumberType& number = traits(codes);
    // A scale for each few elements must be small itself.
    const DType half = values == DType::F16 ? DType::F16 : DType::BF16;
    type = number.scaled_by_powers ? DType::E8M0 : number.block > 0 ? half : DType::F32;
    factor = number.scaled_by_powers
                 ? std::ldexp(has_headroom(codes) ? 2 : 1, -std::ilogb(number.largest))
                 : 1 / number.largest;
    working = has_headroom(codes) ? values : DType::F32;
    // The inverse must be finite.
    least = std::max(std::ldexp(1, -std::ilogb(largest_finite(working)) + 1), traits(type).least);
  }

  DType type, working;  ///< Elements are scaled in the second.
  double factor, least;
};

Shape scales_shape(Shape shape, const Shape& block) {
  for (size_t dim = 0; dim < shape.size(); ++dim) shape[dim] = ceil_div(shape[dim], block[dim]);
  return shape;
}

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

TensorId dequantised(Builder& builder, TensorId codes, TensorId scales, const Shape& block,
                     DType type) {
  return with_scales(builder, codes, scales, block, [&](const Vals& v) {
    return (v[0].to(DType::F32) * v[1].to(DType::F32)).to(type);
  });
}

class HostQuantiser {
 public:
  HostQuantiser(const TensorSource& source, const TensorInfo& tensor, Quantisation quantisation)
      : values_(convert(source(), DType::F32)),
        shape_(tensor.shape),
        quantisation_(std::move(quantisation)),
        scales_shape_(scales_shape(shape_, quantisation_.block)),
        rule_(quantisation_.type, tensor.type),
        scales_(element_count(scales_shape_)) {
    for_each_element([&](int64_t /*element*/, float value, int64_t block) {
      // NaN spreads to its block, since an integer cannot hold it.
      if (!(std::abs(value) <= scales_[block]) && !std::isnan(scales_[block]))
        scales_[block] = std::abs(value);
    });
    for (double& scale : scales_)
      scale = scalar_of(rule_.type, std::max(scale * rule_.factor, rule_.least)).real;
  }

  Tensor scales() const { return Tensor::of_reals(rule_.type, scales_shape_, scales_); }

  Tensor codes() const {
    Tensor codes(quantisation_.type, shape_);
    const NumberType& type = traits(codes.type);
    for_each_element([&](int64_t element, float value, int64_t block) {
      const double steps = std::clamp(value / scales_[block], -type.largest, type.largest);
      type.store(&codes.bytes[element], {steps, type.is_float ? 0 : std::llrint(steps)});
    });
    return codes;
  }

 private:
  template <typename Visit>
  void for_each_element(Visit visit) const {
    const Shape& block = quantisation_.block;
    const Shape strides = row_major_strides(scales_shape_);
    const auto* const values = reinterpret_cast<const float*>(values_.bytes.data());
    // Trailing dimensions within one block, such as a filter's window, make one long row.
    size_t last = shape_.size() - 1;
    int64_t inner = 1;
    for (; last > 0 && block[last] >= shape_[last]; --last) inner *= shape_[last];
    const Shape rows(shape_.begin(), shape_.begin() + static_cast<int64_t>(last));
    Shape row(last);
    int64_t element = 0;
    do {
      int64_t scale = 0;
      for (size_t dim = 0; dim < last; ++dim) scale += row[dim] / block[dim] * strides[dim];
      for (const int64_t end = element + shape_[last] * inner; element < end; ++scale) {
        for (const int64_t stop = std::min(end, element + block[last] * inner); element < stop;
             ++element) {
          visit(element, values[element], scale);
        }
      }
    } while (advance(row, rows));
  }

  const Tensor values_;
  const Shape shape_;
  const Quantisation quantisation_;
  const Shape scales_shape_;
  const ScaleRule rule_;
  std::vector<double> scales_;
};

}  // namespace

Quantisation quantisation_for(DType type, const Shape& shape, AxisSet shared, int dim) {
  Quantisation quantisation{type, Shape(shape.size(), 1)};
  for (int k = 0; traits(type).block == 0 && k < std::ssize(shape); ++k) {
    if (shared.has(k)) quantisation.block[k] = shape[k];
  }
  if (traits(type).block > 0) quantisation.block[dim] = traits(type).block;
  return quantisation;
}

TensorId quantise_on_host(Builder& builder, const op::Stored& stored, const TensorInfo& tensor,
                          const Quantisation& quantisation) {
  const auto part = [&](std::string name, Tensor (HostQuantiser::*make)() const) {
    op::Stored made{.name = std::move(name), .external = stored.external};
    if (stored.source) {
      made.source = [=, source = stored.source] {
        return (HostQuantiser(source, tensor, quantisation).*make)();
      };
    }
    return made;
  };
  const TensorId codes =
      builder.stored(part(stored.name, &HostQuantiser::codes), quantisation.type, tensor.shape);
  const TensorId scales = builder.stored(part(stored.name + "#scales", &HostQuantiser::scales),
                                         ScaleRule(quantisation.type, tensor.type).type,
                                         scales_shape(tensor.shape, quantisation.block));
  return dequantised(builder, codes, scales, quantisation.block, tensor.type);
}

TensorId quantise_on_tiles(Builder& builder, TensorId x, const Quantisation& quantisation) {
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
  return dequantised(builder, codes, scales, block, builder.type(x));
}

}  // namespace quiltsim
