// RNN, GRU and LSTM, unrolled over time.

#include "compiler/onnx/layers/activations.h"
#include "compiler/onnx/operators/common.h"

namespace quiltsim {
namespace {

using Tensors = std::vector<TensorId>;

struct Gate {
  Activation function;
  double clip = kInfinity;

  Val operator()(Val x) const { return function(clip == kInfinity ? x : clamp(x, -clip, clip)); }
};

/// What one direction of a layer uses at every step.
struct Direction {
  Node& node;
  int64_t number = 0;
  int64_t hidden = 0;
  TensorId recurrence;  ///< [hidden, gates * hidden].
  TensorId bias;        ///< Of the recurrence, if there is one.
  std::vector<Gate> activations;

  Tensors gates_of(TensorId joint) const {
    const int last = node.builder.rank(joint) - 1;
    return split(node.builder, joint, last,
                 Shape(node.builder.shape(joint)[last] / hidden, hidden));
  }

  /// The state's contribution to `count` gates from `first` on.
  TensorId recur(TensorId state, int64_t first, int64_t count) const {
    Builder& builder = node.builder;
    const TensorId product =
        builder.matmul(state, builder.slice(recurrence, 1, first * hidden, count * hidden));
    if (!bias.valid()) return product;
    return builder.map(Fn::Add, {product, builder.slice(bias, 0, first * hidden, count * hidden)});
  }

  TensorId activate(size_t k, TensorId x, TensorId y) const {
    return node.builder.map({x, y}, [&](const Vals& v) { return activations[k](v[0] + v[1]); });
  }
};

struct Cell {
  int64_t gates = 1;
  size_t states = 1;
  std::vector<std::string> activations;
  /// The next states, from the input's contribution to the gates and the present states.
  Tensors (*step)(const Direction&, TensorId, const Tensors&) = nullptr;
};

Tensors plain_step(const Direction& layer, TensorId fed, const Tensors& states) {
  return {layer.activate(0, fed, layer.recur(states[0], 0, 1))};
}

/// The gates are update, reset and candidate.
Tensors gru_step(const Direction& layer, TensorId fed, const Tensors& states) {
  Builder& builder = layer.node.builder;
  const bool resets_last = layer.node.flag("linear_before_reset");
  const Tensors outer = layer.gates_of(fed);
  const Tensors inner = layer.gates_of(layer.recur(states[0], 0, resets_last ? 3 : 2));
  const TensorId update = layer.activate(0, outer[0], inner[0]);
  const TensorId reset = layer.activate(0, outer[1], inner[1]);
  const TensorId memory = resets_last ? builder.map(Fn::Mul, {reset, inner[2]})
                                      : layer.recur(builder.map(Fn::Mul, {reset, states[0]}), 2, 1);
  return {builder.map({update, layer.activate(1, outer[2], memory), states[0]},
                      [](const Vals& v) { return (1 - v[0]) * v[1] + v[0] * v[2]; })};
}

/// The gates are input, output, forget and candidate.
Tensors lstm_step(const Direction& layer, TensorId fed, const Tensors& states) {
  Node& node = layer.node;
  Builder& builder = node.builder;
  const Tensors gates = layer.gates_of(builder.map(Fn::Add, {fed, layer.recur(states[0], 0, 4)}));
  const auto peeping = [&](int64_t gate, TensorId cell) {
    if (!node.has(7)) return gates[gate];
    const TensorId weights = builder.reshape(
        pick(builder, node.input_of_rank(7, 2, 2), 0, layer.number), {3, layer.hidden});
    return builder.map({gates[gate], pick(builder, weights, 0, gate), cell},
                       [](const Vals& v) { return v[0] + v[1] * v[2]; });
  };
  const auto& activations = layer.activations;
  const TensorId cell = builder.map(
      {peeping(0, states[1]), peeping(2, states[1]), gates[3], states[1]}, [&](const Vals& v) {
        const Val admit = activations[0](v[0]);
        const Val keep = node.flag("input_forget") ? 1 - admit : activations[0](v[1]);
        return keep * v[3] + admit * activations[1](v[2]);
      });
  const TensorId output = builder.map({peeping(1, cell), cell}, [&](const Vals& v) {
    return activations[0](v[0]) * activations[2].function(v[1]);
  });
  return {output, cell};
}

class Layer {
 public:
  Layer(Node& node, const Cell& cell)
      : node_(node),
        builder_(node.builder),
        cell_(cell),
        batch_first_(node.flag("layout")),
        x_(time_first(node.input_of_rank(0, 3, 3))),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        hidden_(node.integer("hidden_size", builder_.shape(node.input_of_rank(2, 3, 3))[2])) {
    require(element_count(builder_.shape(x_)) > 0 && hidden_ > 0, "the layer is empty");
    if (node.opset < 7) node.ignore("output_sequence");
  }

  ValueList run() {
    std::vector<Tensors> by_output(1 + cell_.states);
    for (int64_t number = 0; number < directions_; ++number) {
      const Tensors results = run_direction(number);
      for (size_t k = 0; k < results.size(); ++k) by_output[k].push_back(results[k]);
    }
    const TensorId all = stack(builder_, by_output[0], 1);
    ValueList outputs = batch_first_ ? move_axis(builder_, all, 2, 0) : all;
    for (size_t k = 1; k < by_output.size(); ++k) {
      outputs.emplace_back(time_first(stack(builder_, by_output[k], 0)));
    }
    return outputs;
  }

 private:
  TensorId time_first(TensorId x) { return batch_first_ ? move_axis(builder_, x, 1, 0) : x; }

  /// One direction's part of an input that must have `shape` for each.
  TensorId share(TensorId input, int64_t number, const Shape& shape) {
    const Shape expected = joined({directions_}, shape);
    require(builder_.shape(input) == expected, "an input has shape {} where {} is needed",
            to_string(builder_.shape(input)), to_string(expected));
    return pick(builder_, input, 0, number);
  }

  /// Each function that has an alpha or a beta takes the next from its list, through both
  /// directions.
  std::vector<Gate> activations_of(int64_t number) {
    const std::vector<std::string>& usual = cell_.activations;
    std::vector<std::string> names = usual;
    if (directions_ == 2) names.insert(names.end(), usual.begin(), usual.end());
    names = node_.get<std::vector<std::string>>("activations", names);
    require(names.size() >= directions_ * usual.size(), "there are too few activations");
    std::vector<Gate> gates;
    for (size_t k = 0; k < (number + 1) * usual.size(); ++k)
      gates.push_back({Activation(names[k]), node_.real("clip", kInfinity)});
    for (const size_t k : {0, 1}) {
      const auto values = node_.get<std::vector<double>>(
          k == 0 ? "activation_alpha" : "activation_beta", std::vector<double>());
      auto next = values.begin();
      for (Gate& gate : gates) {
        if (k < gate.function.parameter_count() && next != values.end())
          gate.function.parameter(k) = *next++;
      }
    }
    return {gates.end() - std::ssize(usual), gates.end()};
  }

  /// Takes `fresh` for the sequences that reach `time`, and `stale` for those that have ended.
  TensorId unless_ended(int64_t time, TensorId fresh, TensorId stale) {
    return builder_.map(
        {along(builder_, node_.input(4), fresh, 0), fresh, stale},
        [&](const Vals& v) { return select(v[0] > static_cast<double>(time), v[1], v[2]); });
  }

  /// The outputs of all steps, then the last states.
  Tensors run_direction(int64_t number) {
    const Shape shape = builder_.shape(x_);
    const int64_t width = cell_.gates * hidden_;
    const auto weights = [&](size_t k, int64_t depth) {
      return builder_.transpose(share(node_.input(k), number, {width, depth}), {1, 0});
    };
    Direction layer{node_, number, hidden_, weights(2, hidden_), {}, activations_of(number)};
    TensorId fed = builder_.matmul(x_, weights(1, shape[2]));
    if (node_.has(3)) {
      const Tensors biases =
          split(builder_, share(node_.input(3), number, {2 * width}), 0, {width, width});
      fed = builder_.map(Fn::Add, {fed, biases[0]});
      layer.bias = biases[1];
    }
    const TensorId zeros = builder_.full(node_.type(0), {shape[1], hidden_}, 0);
    Tensors states(cell_.states, zeros);
    for (size_t k = 0; k < states.size(); ++k) {
      if (!node_.has(5 + k)) continue;
      states[k] = share(time_first(node_.input(5 + k)), number, {shape[1], hidden_});
    }

    const bool backwards = number == 1 || direction_ == "reverse";
    node_.state.spend(shape[0]);
    Tensors outputs(shape[0]);
    for (int64_t step = 0; step < shape[0]; ++step) {
      node_.state.spend(0);
      const int64_t time = backwards ? shape[0] - 1 - step : step;
      Tensors next = cell_.step(layer, pick(builder_, fed, 0, time), states);
      outputs[time] = node_.has(4) ? unless_ended(time, next[0], zeros) : next[0];
      for (size_t k = 0; k < states.size(); ++k) {
        states[k] = node_.has(4) ? unless_ended(time, next[k], states[k]) : next[k];
      }
    }
    states.insert(states.begin(), stack(builder_, outputs, 0));
    return states;
  }

  Node& node_;
  Builder& builder_;
  const Cell& cell_;
  bool batch_first_;
  TensorId x_;
  std::string_view direction_;
  int64_t directions_;
  int64_t hidden_;
};

Lowering recurrent(Cell cell) {
  return [cell = std::move(cell)](Node& node) { return Layer(node, cell).run(); };
}

}  // namespace

Operators recurrent_operators() {
  constexpr std::string_view kNote = "Unrolled";
  return {
      {"GRU", recurrent({3, 1, {"Sigmoid", "Tanh"}, gru_step}), kNote},
      {"LSTM", recurrent({4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}), kNote},
      {"RNN", recurrent({1, 1, {"Tanh"}, plain_step}), kNote},
  };
}

}  // namespace quiltsim
