#include "compiler/training/loss.h"

#include <algorithm>

namespace quiltsim {
namespace {

struct ModelOutput {
  std::string name;
  DType host_type;
  TensorId tensor;
  std::optional<int64_t> batch_axis;
};

std::vector<ModelOutput> model_outputs(const Graph& graph) {
  std::vector<ModelOutput> outputs;
  for (const Op& op : graph.ops) {
    if (const auto* output = op.as<op::Output>()) {
      outputs.push_back({output->name, output->host_type, op.inputs[0], output->batch_axis});
    }
  }
  return outputs;
}

bool has_input(const Graph& graph, const std::string& name) {
  return std::ranges::any_of(graph.ops, [&](const Op& op) {
    return op.as<op::Input>() && op.as<op::Input>()->name == name;
  });
}

const ModelOutput& named_output(const std::vector<ModelOutput>& outputs, const std::string& name) {
  std::string known;
  for (const ModelOutput& output : outputs) {
    if (output.name == name) return output;
    known += (known.empty() ? "" : ", ") + output.name;
  }
  refuse("--loss names the output '{}', but the model's outputs are {}", name, known);
}

class LossBuilder {
 public:
  LossBuilder(TrainingGraph& training, const LossScale& scale)
      : training_(training), builder_(training.graph), scale_(scale) {}

  Seed cross_entropy(const ModelOutput& output) {
    const Shape shape = begin(output, "CrossEntropy");
    require(!shape.empty(), "cross-entropy needs an axis of classes, but '{}' is a scalar",
            output.name);
    const int last = static_cast<int>(shape.size()) - 1;
    const Shape row = row_shape(shape, AxisSet::of(last));
    training_.classes = shape.back();
    const DType wide = wide_type(builder_.type(output.tensor));
    const TensorId share = add_input({"label share", wide, {}, {}, Supply::LabelShare}, wide, {});
    const TensorId labels =
        add_labels(output, DType::I32, DType::I64, {shape.begin(), shape.end() - 1});

    Sketch sketch(builder_, shape, AxisSet::of(last));
    const Val logit = sketch.read(output.tensor);
    const Val label = sketch.read(builder_.reshape(labels, row));
    const Val chosen = call(Fn::Equal, sketch.read(builder_.iota(DType::I32, shape.back())), label);
    const Val shifted = logit.to(wide) - sketch.settle(call(Fn::ReduceMax, logit)).to(wide);
    const Val weight = call(Fn::Exp, shifted);
    const Val total = call(Fn::ReduceSum, weight);
    const Val picked = call(Fn::ReduceSum, select(chosen, shifted, shifted.constant(0)));
    const auto unless_ignored = [&](Val x) { return select(label >= 0, x, x.constant(0)); };
    const std::vector<TensorId> rows =
        sketch.rows({unless_ignored(call(Fn::Log, total) - picked), unless_ignored(1 / total)});
    const AxisSet axes = element_count(row) > 1 ? AxisSet::first(row.size()) : AxisSet{};
    report(builder_.reduce({rows[0], share}, axes, [&](const auto& v) {
      return (axes.empty() ? v[0] : call(Fn::ReduceSum, v[0])) * v[1];
    }));

    const Val error = weight * sketch.read(rows[1]) - chosen.to(wide);
    return seed(sketch, output, error, sketch.read(share));
  }

  Seed mean_square(const ModelOutput& output) {
    const Shape shape = begin(output, "MeanSquare");
    const DType type = builder_.type(output.tensor);
    const TensorId labels = add_labels(output, type, output.host_type, shape);
    const auto error = [wide = wide_type(type)](Val x, Val y) { return x.to(wide) - y.to(wide); };
    report_mean({output.tensor, labels},
                [&](const auto& v) { return error(v[0], v[1]) * error(v[0], v[1]); });
    Sketch sketch(builder_, shape);
    const Val x = sketch.read(output.tensor);
    return seed(sketch, output, error(x, sketch.read(labels)),
                2.0 / static_cast<double>(element_count(shape)));
  }

  Seed mean(const ModelOutput& output) {
    const Shape shape = begin(output, "Mean");
    report_mean({output.tensor}, [](const auto& v) { return v[0]; });
    Sketch sketch(builder_, {});
    const Val one = sketch.read(builder_.scalar(builder_.type(output.tensor), 1));
    const Seed each = seed(sketch, output, one, 1.0 / static_cast<double>(element_count(shape)));
    return {output.tensor, builder_.broadcast(each.gradient, shape)};
  }

  Seed external(const ModelOutput& output) {
    const std::string name = gradient_name(output.name);
    require(!has_input(training_.graph, name), "the model already has an input named '{}'", name);
    builder_.begin(name, "Input", Pass::Backward);
    training_.objectives.push_back(output.tensor);
    const Shape shape = builder_.shape(output.tensor);
    const TensorId gradient = builder_.add(op::Input{name, output.host_type, {}, output.batch_axis},
                                           {}, {{builder_.type(output.tensor), shape, name}})[0];
    if (scale_.is_off()) return {output.tensor, gradient};
    Sketch sketch(builder_, shape);
    return seed(sketch, output, sketch.read(gradient), 1.0);
  }

 private:
  Shape begin(const ModelOutput& output, std::string kind) {
    const Shape shape = builder_.shape(output.tensor);
    require(is_float(builder_.type(output.tensor)) && element_count(shape) > 0,
            "cannot take a loss of the output '{}', which is {}{}", output.name,
            name_of(output.host_type), to_string(shape));
    std::erase_if(training_.graph.ops, [](const Op& op) { return op.as<op::Output>(); });
    builder_.begin(std::string(kLossOutput), std::move(kind));
    return shape;
  }

  TensorId add_labels(const ModelOutput& output, DType type, DType host_type, Shape shape) {
    std::string& name = training_.labels = "labels";
    while (has_input(training_.graph, name)) name += "'";
    op::Input input{name, host_type};
    if (output.batch_axis < std::ssize(shape)) input.batch_axis = output.batch_axis;
    return add_input(input, type, std::move(shape));
  }

  /// Beside the model's inputs, it shares one step of host transfers.
  TensorId add_input(const op::Input& input, DType type, Shape shape) {
    const TensorId tensor = builder_.add(input, {}, {{type, std::move(shape), input.name}})[0];
    std::vector<Op>& ops = training_.graph.ops;
    ops.back().origin = {.name = input.name, .kind = "Input"};
    ops.back().site = {};
    const auto is_input = [](const Op& op) { return op.as<op::Input>() != nullptr; };
    const auto first = std::ranges::find_if(ops, is_input);
    std::rotate(std::find_if_not(first, ops.end() - 1, is_input), ops.end() - 1, ops.end());
    return tensor;
  }

  void report_mean(const std::vector<TensorId>& inputs, const Formula& term) {
    const Shape shape = builder_.shape(inputs[0]);
    const int64_t count = element_count(shape);
    const AxisSet axes = count > 1 ? AxisSet::first(shape.size()) : AxisSet{};
    const TensorId loss = builder_.reduce(inputs, axes, [&](const auto& v) {
      const Val value = term(v);
      return count > 1 ? call(Fn::ReduceSum, value) / static_cast<double>(count) : value;
    });
    report(loss);
  }

  void report(TensorId loss) {
    training_.objectives.push_back(loss);
    builder_.output(std::string(kLossOutput), builder_.reshape(loss, {}));
  }

  template <typename Factor>
  Seed seed(Sketch& sketch, const ModelOutput& output, Val slope, Factor factor) {
    builder_.site.pass = Pass::Backward;
    const Val gradient = scale_.scaled(sketch, slope, factor).to(builder_.type(output.tensor));
    return {output.tensor, sketch.points({gradient})[0]};
  }

  TrainingGraph& training_;
  Builder builder_;
  const LossScale& scale_;
};

}  // namespace

std::vector<Seed> grow_loss(TrainingGraph& training, const TrainingOptions& options,
                            const LossScale& scale) {
  const std::vector<ModelOutput> outputs = model_outputs(training.graph);
  require(!outputs.empty(), "the model has no output to train on");
  LossBuilder loss(training, scale);
  if (options.loss == LossKind::CrossEntropy) return {loss.cross_entropy(outputs[0])};
  if (options.loss == LossKind::MeanSquare) return {loss.mean_square(outputs[0])};
  if (options.loss == LossKind::Output)
    return {loss.mean(named_output(outputs, options.loss_output))};
  std::vector<Seed> seeds;
  for (const ModelOutput& output : outputs) {
    if (is_float(training.graph.type(output.tensor))) seeds.push_back(loss.external(output));
  }
  require(!seeds.empty(), "the model has no float output to take a gradient for");
  return seeds;
}

}  // namespace quiltsim
