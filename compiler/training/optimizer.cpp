#include "compiler/training/optimizer.h"

#include <cmath>

namespace quiltsim {
namespace {

constexpr double kSmallestNormalHalf = 0x1p-14;

std::string kind_name(OptimizerKind kind) {
  return kind == OptimizerKind::Sgd ? "SGD" : kind == OptimizerKind::Adam ? "Adam" : "AdamW";
}

double decay_of(const Optimizer& optimizer) {
  return optimizer.weight_decay.value_or(optimizer.kind == OptimizerKind::AdamW ? 0.01 : 0);
}

bool has_state(const Optimizer& optimizer) {
  return optimizer.kind != OptimizerKind::Sgd || optimizer.momentum != 0;
}

/// Adam's corrections for the bias of its two moments, which all parameters share.
struct Corrections {
  TensorId step_size, deviation;
};

Corrections grow_corrections(Builder& builder, const Optimizer& optimizer, const LossScale& scale,
                             DType type) {
  builder.begin("bias correction", kind_name(optimizer.kind), Pass::Update);
  const TensorId counter = builder.stored({}, type, {});
  Sketch sketch(builder, {});
  const Val done = sketch.read(counter);
  const Val step = done + 1;
  // expm1 keeps the digits that 1 - beta^step would lose.
  const auto unbias = [&](double beta) { return -call(Fn::Expm1, step * std::log(beta)); };
  const std::vector<TensorId> results =
      sketch.points({scale.unless_overflow(sketch, {}, step, done),
                     optimizer.learning_rate / unbias(optimizer.beta1),
                     call(Fn::Rsqrt, unbias(optimizer.beta2))});
  builder.assign(counter, results[0]);
  return {results[1], results[2]};
}

/// The update of one parameter.
class Update {
 public:
  Update(Builder& builder, const Parameter& parameter, const Optimizer& optimizer,
         const LossScale& scale)
      : builder_(builder),
        parameter_(parameter),
        optimizer_(optimizer),
        scale_(scale),
        shape_(builder.shape(parameter.weight)),
        type_(builder.type(parameter.weight)),
        sketch_(builder, shape_),
        raw_gradient_(sketch_.read(parameter.gradient)) {}

  void grow(const op::Stored& initial, const Corrections& corrections) {
    const bool has_master = is_half(type_) && optimizer_.master_weights;
    const TensorId exact =
        has_master
            ? builder_.stored({master_name(parameter_.name), initial.source}, DType::F32, shape_)
            : parameter_.weight;
    // Plain SGD needs no conversions if its rate is an ordinary fp16 number.
    const bool narrow = !has_master && !has_state(optimizer_) && scale_.is_off() &&
                        decay_of(optimizer_) == 0 &&
                        optimizer_.learning_rate >= kSmallestNormalHalf;
    const Val gradient = narrow ? raw_gradient_ : scale_.unscaled(sketch_, raw_gradient_);
    const Val weight = sketch_.read(exact).to(gradient.type());
    set(exact, optimizer_.kind == OptimizerKind::Sgd ? sgd(weight, gradient)
                                                     : adam(weight, gradient, corrections));
    if (has_master) {
      variables_.push_back(parameter_.weight);
      values_.push_back(values_.back().to(type_));
    }
    const std::vector<TensorId> results = sketch_.points(values_);
    for (size_t k = 0; k < results.size(); ++k) builder_.assign(variables_[k], results[k]);
  }

 private:
  void set(TensorId variable, Val value) {
    const Val old = sketch_.read(variable);
    variables_.push_back(variable);
    values_.push_back(scale_.unless_overflow(sketch_, raw_gradient_, value.to(old.type()), old));
  }

  /// New state that starts at zero, and each step becomes `keep` times itself plus `term`.
  Val moment(std::string_view role, double keep, Val term) {
    const TensorId state =
        builder_.stored({fmt::format("{}#{}", parameter_.name, role)}, term.type(), shape_);
    const Val next = sketch_.read(state) * keep + term;
    set(state, next);
    return next;
  }

  Val with_decay(Val weight, Val gradient) const {
    return decay_of(optimizer_) == 0 ? gradient : gradient + weight * decay_of(optimizer_);
  }

  Val sgd(Val weight, Val gradient) {
    Val direction = with_decay(weight, gradient);
    if (optimizer_.momentum != 0) direction = moment("momentum", optimizer_.momentum, direction);
    return weight - direction * optimizer_.learning_rate;
  }

  Val adam(Val weight, Val gradient, const Corrections& corrections) {
    if (optimizer_.kind == OptimizerKind::AdamW) {
      weight = weight * (1 - optimizer_.learning_rate * decay_of(optimizer_));
    } else {
      gradient = with_decay(weight, gradient);
    }
    const Val mean = moment("mean", optimizer_.beta1, gradient * (1 - optimizer_.beta1));
    const Val square =
        moment("square", optimizer_.beta2, gradient * gradient * (1 - optimizer_.beta2));
    const Val step_size = sketch_.read(corrections.step_size).to(weight.type());
    const Val correction = sketch_.read(corrections.deviation).to(weight.type());
    return weight - step_size * mean / (call(Fn::Sqrt, square) * correction + optimizer_.epsilon);
  }

  Builder& builder_;
  const Parameter& parameter_;
  const Optimizer& optimizer_;
  const LossScale& scale_;
  Shape shape_;
  DType type_;
  Sketch sketch_;
  Val raw_gradient_;
  std::vector<TensorId> variables_;
  std::vector<Val> values_;
};

}  // namespace

void check(const Optimizer& optimizer) {
  const auto require_amount = [](std::string_view option, double value) {
    require(std::isfinite(value) && value >= 0, "{} must be zero or more, not {}", option, value);
  };
  require_amount("--lr", optimizer.learning_rate);
  require_amount("--momentum", optimizer.momentum);
  require_amount("--weight-decay", decay_of(optimizer));
  require_amount("--eps", optimizer.epsilon);
  for (const double beta : {optimizer.beta1, optimizer.beta2}) {
    require(beta >= 0 && beta < 1, "Adam's betas must be at least 0 and below 1, not {}", beta);
  }
  require(optimizer.momentum == 0 || optimizer.kind == OptimizerKind::Sgd,
          "--momentum is a setting of sgd; for Adam, use --beta1");
}

void grow_updates(Graph& graph, const std::vector<Parameter>& parameters,
                  const Optimizer& optimizer, const LossScale& scale) {
  if (parameters.empty()) return;
  const Table<TensorId, int32_t> made_at = producers(graph);
  Builder builder(graph);
  Corrections corrections;
  if (optimizer.kind != OptimizerKind::Sgd) {
    corrections =
        grow_corrections(builder, optimizer, scale, wide_type(graph.type(parameters[0].weight)));
  }
  for (const Parameter& parameter : parameters) {
    builder.begin(parameter.name, kind_name(optimizer.kind), Pass::Update);
    const op::Stored initial = *graph.ops[made_at[parameter.weight]].as<op::Stored>();
    Update(builder, parameter, optimizer, scale).grow(initial, corrections);
  }
}

}  // namespace quiltsim
