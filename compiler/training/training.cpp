#include "compiler/training/training.h"

#include <algorithm>
#include <cmath>

#include "compiler/training/loss.h"
#include "compiler/training/optimizer.h"
#include "compiler/training/parameters.h"
#include "compiler/training/schedule.h"

namespace quiltsim {
namespace {

constexpr double kFirstDynamicScale = 128;

bool has_dynamic_scale(const Graph& graph, const TrainingOptions& options) {
  const bool has_half = std::ranges::count(graph.tensors, DType::F16, &TensorInfo::type) != 0;
  return options.dynamic_loss_scale ||
         (has_half && !options.loss_scale && options.loss != LossKind::External);
}

double first_loss_scale(const TrainingOptions& options, bool dynamic) {
  const double scale = options.loss_scale.value_or(dynamic ? kFirstDynamicScale : 1);
  require(scale > 0 && scale <= largest_finite(DType::F32),
          "--loss-scale must be a positive number, not {}", scale);
  return scale;
}

/// A tensor whose gradient goes to the host.
struct Reported {
  std::string name;
  DType host_type;
  TensorId tensor;
  TensorId gradient;
  Pass pass = Pass::Update;  ///< An input has a gradient for each micro-batch, not for each step.
  std::optional<int64_t> batch_axis;
};

std::vector<Reported> float_inputs(const Graph& graph) {
  std::vector<Reported> inputs;
  for (const Op& op : graph.ops) {
    const auto* input = op.as<op::Input>();
    if (input && is_float(graph.type(op.outputs[0]))) {
      inputs.push_back(
          {input->name, input->host_type, op.outputs[0], {}, Pass::Backward, input->batch_axis});
    }
  }
  return inputs;
}

void report_gradient(Builder& builder, const Reported& reported, const LossScale& scale) {
  const std::string name = gradient_name(reported.name);
  builder.begin(name, "Output", reported.pass);
  const Shape shape = builder.shape(reported.tensor);
  TensorId gradient = reported.gradient;
  if (!gradient.valid()) {
    gradient = builder.full(builder.type(reported.tensor), shape, 0);
  } else if (!scale.is_off()) {
    builder.origin.kind = "LossScale";
    Sketch sketch(builder, shape);
    gradient = sketch.points({scale.unscaled(sketch, sketch.read(gradient))})[0];
  }
  builder.add(op::Output{name, reported.host_type, {}, reported.batch_axis}, {gradient}, {});
}

}  // namespace

TrainingGraph grow_training(Graph forward, const TrainingOptions& options) {
  check(options.optimizer);
  require(options.steps >= 1 && options.steps <= kMostSteps, "--steps must be from 1 to {}, not {}",
          kMostSteps, options.steps);
  ParameterChoice choice = choose_parameters(forward, options);
  std::vector<Reported> reported;
  if (options.input_gradients) reported = float_inputs(forward);

  TrainingGraph training{.graph = std::move(forward),
                         .frozen = std::move(choice.frozen),
                         .guesses = std::move(choice.guesses),
                         .sums_batches = options.loss == LossKind::External};
  Graph& graph = training.graph;
  graph.steps = options.steps;
  const bool dynamic = has_dynamic_scale(graph, options);
  training.loss_scale = first_loss_scale(options, dynamic);
  Builder builder(graph);
  LossScale scale(builder, training.loss_scale, dynamic);
  const std::vector<Seed> seeds = grow_loss(training, options, scale);

  std::vector<TensorId> wanted;
  for (const Reported& input : reported) wanted.push_back(input.tensor);
  for (const Parameter& parameter : choice.trained) wanted.push_back(parameter.weight);
  const std::vector<TensorId> gradients = differentiate(graph, seeds, wanted, options.pool_ties);
  require(std::ranges::any_of(gradients, &TensorId::valid),
          "there is nothing to train: the loss depends on no parameter ({} initializers are "
          "frozen){}{}",
          training.frozen.size(), training.frozen.empty() ? "" : "; --train PATTERN trains more",
          options.input_gradients ? "" : "; --input-gradients differentiates by the inputs");
  auto gradient = gradients.begin();
  for (Reported& input : reported) input.gradient = *gradient++;
  for (Parameter& parameter : choice.trained) {
    parameter.gradient = *gradient++;
    if (!parameter.gradient.valid()) {
      training.frozen.push_back({parameter.name, "no gradient reaches it"});
      continue;
    }
    training.parameters.push_back(parameter);
    if (options.gradients) {
      const DType type = options.declared_types.contains(parameter.weight)
                             ? options.declared_types[parameter.weight]
                             : wide_type(graph.type(parameter.weight));
      reported.push_back({parameter.name, type, parameter.weight, parameter.gradient});
    }
  }

  for (const Reported& each : reported) report_gradient(builder, each, scale);
  scale.watch(builder, training.parameters);
  grow_updates(graph, training.parameters, options.optimizer, scale);
  place_updates(graph);
  verify(graph);
  return training;
}

}  // namespace quiltsim
