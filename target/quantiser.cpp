#include "target/quantiser.h"

#include <algorithm>
#include <cmath>

#include "target/coding.h"
#include "target/scalar.h"

namespace quiltsim {
namespace {

class HostQuantiser {
 public:
  HostQuantiser(const Tensor& tensor, DType type, Quantisation quantisation)
      : values_(convert(tensor, DType::F32)),
        shape_(tensor.shape),
        quantisation_(std::move(quantisation)),
        scales_shape_(scales_shape(shape_, quantisation_.block)),
        rule_(quantisation_.type, type),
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

bool has_headroom(DType codes) { return mode_type(codes) == DType::E4M3; }

ScaleRule::ScaleRule(DType codes, DType values) {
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

Shape scales_shape(Shape shape, const Shape& block) {
  for (size_t dim = 0; dim < shape.size(); ++dim) shape[dim] = ceil_div(shape[dim], block[dim]);
  return shape;
}

Tensor QuantisedPart::of(const Tensor& whole) const {
  const HostQuantiser quantiser(whole, values, quantisation);
  return scales ? quantiser.scales() : quantiser.codes();
}

}  // namespace quiltsim
