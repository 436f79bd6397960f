#include "compiler/graph/editing.h"
#include "compiler/onnx/layers/activations.h"
#include "compiler/onnx/operators/bit_cast.h"
#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

/// An operator with one input, whose formula may read attributes.
Lowering unary(Val (*formula)(Val, Node&)) {
  return [formula](Node& node) -> ValueList {
    return node.builder.map({node.input(0)}, [&](const Vals& v) { return formula(v[0], node); });
  };
}

Lowering unary(Fn fn) {
  return [fn](Node& node) -> ValueList { return node.builder.map(fn, {node.input(0)}); };
}

/// Before opset 7, an attribute says where the second operand lines up with the first.
std::vector<TensorId> operands(Node& node) {
  if (node.opset >= 7) return {node.input(0), node.input(1)};
  const int64_t spare = node.rank(0) - node.rank(1);
  const int64_t axis = node.integer("axis", spare);
  if (!node.flag("broadcast") || spare < 0) return {node.input(0), node.input(1)};
  require(axis >= 0 && axis <= spare, "the second input does not fit at axis {}", axis);
  const Shape shape = joined(node.shape(1), Shape(spare - axis, 1));
  return {node.input(0), node.builder.reshape(node.input(1), shape)};
}

Lowering binary(Fn fn, bool swapped = false) {
  return [=](Node& node) -> ValueList {
    return node.builder.map(operands(node), [=](const Vals& v) {
      return swapped ? call(fn, v[1], v[0]) : call(fn, v[0], v[1]);
    });
  };
}

TensorId fold_inputs(Node& node, Fn fn) {
  const std::vector<TensorId> inputs = node.inputs();
  return std::accumulate(inputs.begin() + 1, inputs.end(), inputs[0],
                         [&](TensorId x, TensorId y) { return node.builder.map(fn, {x, y}); });
}

Lowering variadic(Fn fn) {
  return [fn](Node& node) -> ValueList { return fold_inputs(node, fn); };
}

ValueList mean(Node& node) {
  const auto count = static_cast<double>(node.input_count());
  return node.builder.map({fold_inputs(node, Fn::Add)},
                          [&](const Vals& v) { return v[0] / count; });
}

ValueList power(Node& node) {
  const DType type = node.type(0);
  const std::optional<double> exponent = node.literal(1);
  const bool is_root = exponent == 0.5 && is_float(type);
  const std::vector<TensorId> both = operands(node);
  if ((exponent == 2 || exponent == 3 || is_root) && node.rank(1) <= node.rank(0)) {
    return node.builder.map({both[0]}, [&](const Vals& v) {
      return is_root ? call(Fn::Sqrt, v[0]) : exponent == 2 ? v[0] * v[0] : v[0] * v[0] * v[0];
    });
  }
  const DType work = !is_float(type) && is_float(node.type(1)) ? DType::F64 : type;
  return node.builder.map(
      both, [&](const Vals& v) { return call(Fn::Pow, v[0].to(work), v[1].to(work)).to(type); });
}

/// Max or Min in a form that gives `x` the whole gradient at the bound, as torch.clamp does.
Val bounded(Fn fn, Val x, Val bound) {
  return select(fn == Fn::Max ? x < bound : x > bound, bound, x);
}

Lowering extreme(Fn fn) {
  return [fn](Node& node) -> ValueList {
    if (!node.state.options.training || node.input_count() != 2 ||
        !node.source_function().starts_with("clamp")) {
      return fold_inputs(node, fn);
    }
    return node.builder.map(node.inputs(), [fn](const Vals& v) { return bounded(fn, v[0], v[1]); });
  };
}

/// The bounds of a Clip that was ReLU6 or hardtanh, which have no gradient at their bounds.
std::optional<std::pair<double, double>> activation_bounds(Node& node) {
  const auto bound = [&](size_t k, std::string_view name) -> std::optional<double> {
    if (node.opset < 11 && node.has(name)) return node.real(name, 0);
    return node.opset >= 11 && node.has(k) ? node.literal(k) : std::nullopt;
  };
  const std::optional<double> low = bound(1, "min"), high = bound(2, "max");
  const std::string function = node.source_function();
  const bool is_activation =
      function.empty() ? low == 0 && high == 6
                       : function.starts_with("hardtanh") || function.starts_with("relu6");
  if (!is_activation || !low || !high) return std::nullopt;
  return std::pair(*low, *high);
}

ValueList clip(Node& node) {
  const bool training = node.state.options.training;
  std::vector<TensorId> inputs = {node.input(0)};
  if (const auto bounds = training ? activation_bounds(node) : std::nullopt) {
    return node.builder.map(
        inputs, [&](const Vals& v) { return clamp(v[0], bounds->first, bounds->second); });
  }
  std::vector<Fn> limits;
  for (const auto& [k, name, fn] : {std::tuple{1, "min", Fn::Max}, {2, "max", Fn::Min}}) {
    if (node.opset < 11 ? !node.has(name) : !node.has(k)) continue;
    inputs.push_back(node.opset < 11 ? node.builder.scalar(node.type(0), node.real(name, 0))
                                     : node.input(k));
    limits.push_back(fn);
  }
  if (limits.empty()) return inputs[0];
  return node.builder.map(inputs, [&](const Vals& v) {
    Val x = v[0];
    for (size_t k = 0; k < limits.size(); ++k) {
      x = training ? bounded(limits[k], x, v[k + 1]) : call(limits[k], x, v[k + 1]);
    }
    return x;
  });
}

/// Where(IsNaN(s), 0, s) is how exporters give zeros for a fully masked row of a softmax s. Taken
/// literally, its gradient would be NaN.
ValueList where(Node& node) {
  Constants& constants = node.state.constants;
  const Op test = constants.producer(node.input(0));
  const Op maker = constants.producer(node.input(2));
  const Expr* tested = expr_of(test);
  const bool tests_for_nan =
      tested && tested->nodes.size() == 2 && tested->nodes[1].fn == Fn::IsNan;
  const auto* softmax = maker.as<op::Softmax>();
  if (node.state.options.training && softmax && !softmax->log && tests_for_nan &&
      test.inputs == maker.outputs && node.rank(1) <= node.rank(2) && node.literal(1) == 0) {
    return node.builder.softmax({.axes = softmax->axes, .zeroes_masked_rows = true},
                                maker.inputs[0]);
  }
  return node.builder.map(Fn::Select, node.inputs());
}

ValueList prelu(Node& node) {
  TensorId slope = node.input(1);
  if (node.opset < 7 && node.rank(0) > 1 && element_count(node.shape(1)) > 1 && node.rank(1) == 1) {
    slope = along(node.builder, slope, node.input(0), 1);
  }
  return node.builder.map({node.input(0), slope},
                          [](const Vals& v) { return select(v[0] > 0, v[0], v[0] * v[1]); });
}

/// The tiles' own cast to a power of two rounds down.
Val to_power_of_two(Val x, std::string_view rounding, bool saturates) {
  const NumberType& type = traits(DType::E8M0);
  const Val inside = clamp(x, type.least, type.largest);
  const Val down = inside.to(DType::E8M0).to(x.type());
  Val rounded = down;
  if (rounding != "down")
    rounded = select(rounding == "up" ? inside > down : inside >= down * 1.5, down * 2, down);
  if (!saturates) rounded = select(equal(inside, x), rounded, x.constant(NAN));
  return rounded.to(DType::E8M0);
}

ValueList cast(Node& node, DType type) {
  const bool saturates = node.flag("saturate", true);
  const std::string_view rounding = node.choice("round_mode", {"up", "down", "nearest"});
  if (!is_narrow(type) || !is_float(type)) return node.builder.cast(node.input(0), type);
  return node.builder.map({node.input(0)}, [&](const Vals& v) {
    if (type == DType::E8M0) return to_power_of_two(widened(v[0]), rounding, saturates);
    return to_small_float(v[0], type, saturates, node.opset);
  });
}

/// The activation of the node's own name. `second` is the attribute that follows alpha.
Operator activation(std::string_view name, std::string_view second = "beta") {
  return {name, [=](Node& node) -> ValueList {
            Activation function(name);
            for (size_t k = 0; k < function.parameter_count(); ++k) {
              const std::string_view key = k == 0 ? "alpha" : second;
              if (node.has(key)) function.parameter(k) = node.real(key, 0);
            }
            return node.builder.map({node.input(0)}, [&](const Vals& v) { return function(v[0]); });
          }};
}

Val shrink(Val x, Node& node) {
  const Val real = is_float(x.type()) ? x : x.to(DType::F64);
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5);
  return select(real < -limit, real + bias, select(real > limit, real - bias, real.constant(0)))
      .to(x.type());
}

Val is_infinite(Val x, Node& node) {
  require(is_float(x.type()), "the input must be a float");
  const auto test = [&](std::string_view name, double value) {
    return equal(x, x.constant(node.flag(name, true) ? value : std::nan("")));
  };
  const Val positive = test("detect_positive", kInfinity);
  return call(Fn::Or, positive, test("detect_negative", -kInfinity));
}

ValueList shift(Node& node) {
  require(node.has("direction"), "the attribute 'direction' is missing");
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return binary(left ? Fn::ShiftLeft : Fn::ShiftRight)(node);
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", unary(Fn::Abs)},
      {"Acos", unary(Fn::Acos)},
      {"Acosh", unary(Fn::Acosh)},
      {"Asin", unary(Fn::Asin)},
      {"Asinh", unary(Fn::Asinh)},
      {"Atan", unary(Fn::Atan)},
      {"Atanh", unary(Fn::Atanh)},
      {"BitwiseNot", unary(Fn::Not)},
      {"Ceil", unary(Fn::Ceil)},
      {"Cos", unary(Fn::Cos)},
      {"Cosh", unary(Fn::Cosh)},
      {"Erf", unary(Fn::Erf)},
      {"Exp", unary(Fn::Exp)},
      {"Floor", unary(Fn::Floor)},
      {"IsNaN", unary(Fn::IsNan)},
      {"Log", unary(Fn::Log)},
      {"Neg", unary(Fn::Neg)},
      {"Not", unary(Fn::Not)},
      {"Round", unary(Fn::Round)},
      {"Sigmoid", unary(Fn::Sigmoid)},
      {"Sign", unary(Fn::Sign)},
      {"Sin", unary(Fn::Sin)},
      {"Sinh", unary(Fn::Sinh)},
      {"Sqrt", unary(Fn::Sqrt)},
      {"Tan", unary(Fn::Tan)},
      {"Tanh", unary(Fn::Tanh)},

      {"Celu", unary([](Val x, Node& node) {
         const double alpha = node.real("alpha", 1);
         return elu(x, alpha, 1 / alpha);
       })},
      activation("Elu"),
      {"Gelu", unary([](Val x, Node& node) {
         return gelu(x, node.choice("approximate", {"none", "tanh"}) == "tanh");
       })},
      activation("HardSigmoid"),
      activation("HardSwish"),
      {"IsInf", unary(is_infinite)},
      activation("LeakyRelu"),
      {"Mish", unary([](Val x, Node&) { return x * call(Fn::Tanh, softplus(x)); })},
      {"Reciprocal", unary([](Val x, Node&) { return 1 / x; })},
      activation("Relu"),
      activation("Selu", "gamma"),
      {"Shrink", unary(shrink)},
      activation("Softplus"),
      activation("Softsign"),
      {"Swish", unary([](Val x, Node& node) { return swish(x, node.real("alpha", 1)); })},
      activation("ThresholdedRelu"),

      {"Add", binary(Fn::Add)},
      {"And", binary(Fn::And)},
      {"BitShift", shift},
      {"BitwiseAnd", binary(Fn::And)},
      {"BitwiseOr", binary(Fn::Or)},
      {"BitwiseXor", binary(Fn::Xor)},
      {"Div", binary(Fn::Div), "An integer divided by 0 gives 0"},
      {"Equal", binary(Fn::Equal)},
      {"Greater", binary(Fn::Less, true)},
      {"GreaterOrEqual", binary(Fn::LessEqual, true)},
      {"Less", binary(Fn::Less)},
      {"LessOrEqual", binary(Fn::LessEqual)},
      {"Mod",
       [](Node& node) { return binary(node.flag("fmod") ? Fn::TruncMod : Fn::FloorMod)(node); }},
      {"Mul", binary(Fn::Mul)},
      {"Or", binary(Fn::Or)},
      {"Pow", power},
      {"PRelu", prelu},
      {"Sub", binary(Fn::Sub)},
      {"Xor", binary(Fn::Xor)},

      {"Max", extreme(Fn::Max)},
      {"Mean", mean},
      {"Min", extreme(Fn::Min)},
      {"Sum", variadic(Fn::Add)},
      {"Clip", clip},
      {"Where", where},
      {"BitCast",
       unary([](Val x, Node& node) { return with_same_bits(x, type_of_code(node.integer("to"))); }),
       "To or from a float, tiles work out the fields by arithmetic, which takes cycles and gives "
       "every NaN the same bits. No floats below 16 bits"},
      {"Cast",
       marked(Idiom::Cast, [](Node& node) { return cast(node, type_of_code(node.integer("to"))); }),
       "No strings or complex numbers"},
      {"CastLike", marked(Idiom::Cast, [](Node& node) { return cast(node, node.type(1)); })},
  };
}

}  // namespace quiltsim
