#include "compiler/onnx/layers/activations.h"

#include <cctype>
#include <numbers>

#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

struct Definition {
  std::string_view name;
  Val (*formula)(Val x, double alpha, double beta);
  std::vector<std::optional<double>> defaults;
};

const std::vector<Definition>& definitions() {
  static const std::vector<Definition> kAll = {
      {"Affine", [](Val x, double a, double b) { return x * a + b; }, {1, 0}},
      {"Clip", clamp, {std::nullopt, std::nullopt}},
      {"Elu", [](Val x, double a, double) { return elu(x, a); }, {1}},
      {"HardSigmoid", [](Val x, double a, double b) { return clamp(x * a + b, 0, 1); }, {0.2, 0.5}},
      {"HardSwish", [](Val x, double, double) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); }},
      {"LeakyRelu", [](Val x, double a, double) { return select(x > 0, x, x * a); }, {0.01}},
      {"Relu", [](Val x, double, double) { return call(Fn::Max, x, 0.0); }},
      {"ScaledTanh",
       [](Val x, double a, double b) { return call(Fn::Tanh, x * b) * a; },
       {std::nullopt, std::nullopt}},
      {"Selu",
       [](Val x, double a, double b) { return elu(x, a) * b; },
       {1.6732632423543772, 1.0507009873554805}},
      {"Sigmoid", [](Val x, double, double) { return call(Fn::Sigmoid, x); }},
      {"Softplus", [](Val x, double, double) { return softplus(x); }},
      {"Softsign", [](Val x, double, double) { return x / (call(Fn::Abs, x) + 1); }},
      {"Tanh", [](Val x, double, double) { return call(Fn::Tanh, x); }},
      {"ThresholdedRelu",
       [](Val x, double a, double) { return select(x > a, x, x.constant(0)); },
       {1}},
  };
  return kAll;
}

}  // namespace

Val softplus(Val x) {
  const Val positive = x > 0;
  return select(positive, x, x.constant(0)) +
         call(Fn::Log1p, call(Fn::Exp, select(positive, -x, x)));
}

Val elu(Val x, double alpha, double slope) {
  const Val positive = x > 0;
  // The unused branch is kept finite, so that it cannot make a gradient NaN.
  const Val negative = select(positive, x.constant(0), slope == 1 ? x : x * slope);
  return select(positive, x, call(Fn::Expm1, negative) * alpha);
}

Val gelu(Val x, bool by_tanh) {
  using std::numbers::pi;
  const Val curve = by_tanh ? call(Fn::Tanh, x * (x * x * 0.044715 + 1) * std::sqrt(2 / pi))
                            : call(Fn::Erf, x * std::sqrt(0.5));
  return x * 0.5 * (curve + 1);
}

Val swish(Val x, double alpha) { return x * call(Fn::Sigmoid, x * alpha); }

Activation::Activation(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const auto found = std::ranges::find_if(definitions(), [&](const Definition& definition) {
    return std::ranges::equal(definition.name, name, {}, lower, lower);
  });
  require(found != definitions().end(), "the activation '{}' is not supported", name);
  name_ = found->name;
  formula_ = found->formula;
  parameter_count_ = found->defaults.size();
  std::ranges::copy(found->defaults, parameters_.begin());
}

Val Activation::operator()(Val x) const {
  for (size_t k = 0; k < parameter_count_; ++k)
    require(parameters_[k].has_value(), "the activation '{}' needs its parameters", name_);
  return formula_(x, parameters_[0].value_or(0), parameters_[1].value_or(0));
}

}  // namespace quiltsim
