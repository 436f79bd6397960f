#include "compiler/training/loss_scale.h"

namespace quiltsim {
namespace {

/// The scale doubles after this many steps without overflow, as with torch.amp.GradScaler.
constexpr double kGrowthInterval = 2000;
/// Low enough to bring any gradient that fp32 training could use into range.
constexpr double kSmallestScale = 0x1p-24;

/// False for NaN too.
Val is_finite(Val x) { return call(Fn::Abs, x) <= largest_finite(x.type()); }

}  // namespace

LossScale::LossScale(Builder& builder, double value, bool dynamic) : value_(value) {
  if (!dynamic) return;
  builder.begin("loss scale", "LossScale", Pass::Backward);
  variable_ = builder.stored({.source = source_of(Tensor::of_reals(DType::F32, {}, {value}))},
                             DType::F32, {});
}

Val LossScale::scaled(Sketch& sketch, Val x, double factor) const {
  x = x.to(wide_type(x.type()));
  if (variable_.valid()) return x * (sketch.read(variable_).to(x.type()) * factor);
  return factor * value_ == 1 ? x : x * (factor * value_);
}

Val LossScale::scaled(Sketch& sketch, Val x, Val factor) const {
  return x.to(factor.type()) * scaled(sketch, factor);
}

Val LossScale::unscaled(Sketch& sketch, Val gradient) const {
  const Val wide = gradient.to(wide_type(gradient.type()));
  if (variable_.valid()) return wide * (1 / sketch.read(variable_).to(wide.type()));
  return is_off() ? wide : wide * (1 / value_);
}

void LossScale::watch(Builder& builder, const std::vector<Parameter>& parameters) {
  if (!variable_.valid() || parameters.empty()) return;
  TensorId largest;
  for (const Parameter& parameter : parameters) {
    builder.begin(parameter.name, "LossScale", Pass::Update);
    const Shape shape = builder.shape(parameter.gradient);
    Sketch sketch(builder, shape, AxisSet::first(shape.size()));
    Val peak = call(Fn::Abs, sketch.read(parameter.gradient));
    if (!shape.empty()) peak = call(Fn::ReduceMax, peak);
    peak = peak.to(DType::F32);
    if (largest.valid()) peak = call(Fn::Max, peak, sketch.read(largest));
    largest = builder.reshape(sketch.rows({peak})[0], {});
  }
  builder.begin("loss scale", "LossScale", Pass::Update);
  clean_ = builder.map({largest}, [](const auto& v) { return is_finite(v[0]); });

  // A group of its own: it waits for the updates, which wait for the verdict above.
  builder.begin("next loss scale", "LossScale", Pass::Update);
  const TensorId streak = builder.stored({}, DType::F32, {});
  const TensorId skipped = builder.stored({std::string(kSkippedSteps)}, DType::F32, {});
  Sketch sketch(builder, {});
  const Val clean = sketch.read(clean_);
  const Val scale = sketch.read(variable_);
  const Val length = select(clean, sketch.read(streak) + 1, scale.constant(0));
  const Val grows = length >= kGrowthInterval;
  const std::vector<TensorId> next = sketch.points(
      {select(clean, select(grows, scale * 2, scale), call(Fn::Max, scale * 0.5, kSmallestScale)),
       select(grows, length.constant(0), length),
       select(clean, sketch.read(skipped), sketch.read(skipped) + 1)});
  builder.assign(variable_, next[0]);
  builder.assign(streak, next[1]);
  builder.assign(skipped, next[2]);
}

Val LossScale::unless_overflow(Sketch& sketch, std::optional<Val> gradient, Val updated,
                               Val old) const {
  if (clean_.valid()) return select(sketch.read(clean_), updated, old);
  return is_off() || !gradient ? updated : select(is_finite(*gradient), updated, old);
}

}  // namespace quiltsim
