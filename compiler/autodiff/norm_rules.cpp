#include "compiler/autodiff/rules.h"

namespace quiltsim {
namespace {

enum NormInput : size_t { kX, kScale, kBias };

/// With z the normalised x and h the gradient of z, the gradient of x is
/// (h - mean(h) - z mean(h z)) / deviation.
class NormRule {
 public:
  NormRule(const Backward& backward, const op::Norm& norm)
      : backward_(backward),
        builder_(backward.builder),
        norm_(norm),
        shape_(backward.input_shape(kX)),
        type_(builder_.type(backward.op.inputs[kX])),
        wide_(wide_type(type_)),
        share_(1.0 / static_cast<double>(volume(shape_, norm.axes))),
        sketch_(builder_, shape_, norm.axes),
        centred_(centre(backward.op.outputs[1])),
        factor_(call(Fn::Rsqrt, sketch_.read(backward.op.outputs[2]) + norm.epsilon).to(wide_)) {
    for (const size_t input : {kScale, kBias}) {
      if (backward.wanted[input]) affine_.push_back(input);
    }
  }

  void through_result(TensorId gradient) {
    const Val g = sketch_.read(gradient);
    const Val z = centred_ * factor_.to(type_);
    const Val scale = sketch_.read(backward_.op.inputs[kScale]);
    // A batch norm's scale and bias are constant along a row, so the two sums that x needs are
    // their gradients too.
    const bool per_row = volume(backward_.input_shape(kScale), norm_.axes) == 1 &&
                         volume(backward_.input_shape(kBias), norm_.axes) == 1;
    const Val h = per_row ? g : g * scale.to(type_);
    const Val sum_h = call(Fn::ReduceSum, h);
    const Val sum_hz = call(Fn::ReduceSum, h * z);

    const bool narrows_mean = norm_.centred && is_half(type_);
    std::vector<Val> row_values;
    const auto add_row_value = [&](Val value, DType type) { row_values.push_back(value.to(type)); };
    if (backward_.wanted[kX]) {
      add_row_value(per_row ? factor_ * scale.to(wide_) : factor_, type_);
      add_row_value(sum_hz * share_ * factor_, type_);
      if (norm_.centred) add_row_value(sum_h * share_, type_);
      // Converted once here, the mean need not be converted at every point.
      if (narrows_mean) add_row_value(sketch_.read(backward_.op.outputs[1]), type_);
    }
    const auto first_sum = std::ssize(row_values);
    for (const size_t input : affine_) {
      if (per_row) add_row_value(input == kScale ? sum_hz : sum_h, input_type(input));
    }
    const auto rows = row_values.empty() ? std::vector<TensorId>{} : sketch_.rows(row_values);

    if (backward_.wanted[kX]) {
      const Val centred = narrows_mean ? centre(rows[3]) : centred_;
      Val rest = h - centred * sketch_.read(rows[1]);
      if (norm_.centred) rest = rest - sketch_.read(rows[2]);
      give_x(rest * sketch_.read(rows[0]));
    }
    const std::vector<TensorId> sums =
        per_row ? std::vector(rows.begin() + first_sum, rows.end()) : sum_across_rows(g, z);
    for (size_t k = 0; k < affine_.size(); ++k) {
      backward_.give(affine_[k], sum_to(builder_, sums[k], backward_.input_shape(affine_[k])));
    }
  }

  void through_mean(TensorId gradient) { give_x(sketch_.read(gradient) * share_); }

  void through_variance(TensorId gradient) {
    give_x(centred_ * (sketch_.read(gradient) * (2 * share_)).to(type_));
  }

 private:
  Val centre(TensorId mean) {
    const Val x = sketch_.read(backward_.op.inputs[kX]);
    return norm_.centred ? x - sketch_.read(mean).to(type_) : x;
  }

  /// Sums the terms of the scale's and the bias's gradients in one op, over the axes that both
  /// are repeated along.
  std::vector<TensorId> sum_across_rows(Val g, Val z) {
    AxisSet repeated = AxisSet::first(shape_.size());
    for (const size_t input : affine_) {
      repeated = repeated - broadcast_access(backward_.input_shape(input), shape_.size()).axes();
    }
    std::vector<Val> sums;
    for (const size_t input : affine_) {
      const Val term = input == kScale ? g * z : g;
      const bool adds = volume(shape_, repeated) > 1;
      sums.push_back((adds ? call(Fn::ReduceSum, term) : term).to(input_type(input)));
    }
    return sums.empty() ? std::vector<TensorId>{} : sketch_.rows(sums, repeated);
  }

  DType input_type(size_t input) const { return builder_.type(backward_.op.inputs[input]); }
  void give_x(Val gradient) { backward_.give(kX, sketch_.points({gradient.to(type_)})[0]); }

  const Backward& backward_;
  Builder& builder_;
  const op::Norm& norm_;
  Shape shape_;
  DType type_, wide_;
  double share_;
  Sketch sketch_;
  Val centred_, factor_;
  std::vector<size_t> affine_;  ///< Those of the scale and the bias that need a gradient.
};

}  // namespace

void norm_gradient(const Backward& backward, const op::Norm& norm) {
  NormRule rule(backward, norm);
  const std::vector<TensorId>& gradients = backward.output_gradients;
  if (gradients[0].valid()) rule.through_result(gradients[0]);
  if (!backward.wanted[kX]) return;
  if (gradients[1].valid() && norm.centred) rule.through_mean(gradients[1]);
  if (gradients[2].valid()) rule.through_variance(gradients[2]);
}

void softmax_gradient(const Backward& backward, const op::Softmax& softmax) {
  Sketch sketch(backward.builder, backward.input_shape(0), softmax.axes);
  const Val g = sketch.read(backward.output_gradients[0]);
  const Val y = sketch.read(backward.op.outputs[0]);
  const Val total = sketch.settle(call(Fn::ReduceSum, softmax.log ? g : g * y).to(g.type()));
  backward.give(0,
                sketch.points({softmax.log ? g - call(Fn::Exp, y) * total : (g - total) * y})[0]);
}

}  // namespace quiltsim
