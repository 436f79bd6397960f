#include "tools/training_job.h"

#include <algorithm>

#include "compiler/onnx/import.h"
#include "compiler/onnx/tensor_file.h"
#include "compiler/passes/precision.h"
#include "compiler/recompute/compile_training.h"
#include "tools/batches.h"

namespace quiltsim {
namespace {

Batches batches_of(const Graph& graph, const NamedTensors& given) {
  Batches batches;
  for (const auto& [name, tensor] : given) batches[name] = {tensor};
  for (const Op& op : graph.ops) {
    const auto* input = op.as<op::Input>();
    if (!input || !given.contains(input->name)) continue;
    batches[input->name] =
        split_batches(input->name, given.at(input->name), graph.shape(op.outputs[0]));
  }
  return batches;
}

void check_classes(const Tensor& labels, int64_t classes) {
  const std::vector<double> values = labels.reals();
  for (size_t k = 0; k < values.size(); ++k) {
    require(values[k] >= 0 && values[k] < static_cast<double>(classes),
            "label {} is {}, but the model has {} classes: 0 to {} is expected", k, values[k],
            classes, classes - 1);
  }
}

void add_labels(NamedTensors& given, const TrainingGraph& training,
                const std::filesystem::path& file) {
  if (training.labels.empty()) return;
  require(!file.empty(), "computing the loss needs --labels FILE");
  given[training.labels] = read_tensor(file);
  if (training.classes > 0) check_classes(given[training.labels], training.classes);
}

std::map<std::string, Shape> variable_shapes(const Graph& graph) {
  std::map<std::string, Shape> shapes;
  for (const Op& op : graph.ops) {
    if (op.as<op::Assign>()) shapes[graph.tensors[op.inputs[0]].name] = graph.shape(op.inputs[0]);
  }
  return shapes;
}

}  // namespace

PreparedTraining prepare_training(const Job& job, const TrainingSettings& settings,
                                  const OnnxModel& model) {
  const Machine machine = machine_of(job);
  const LossKind loss = settings.training.loss;
  require(settings.labels.empty() || loss == LossKind::CrossEntropy || loss == LossKind::MeanSquare,
          "--labels is for the losses cross-entropy and mse");
  std::vector<std::string> gradient_inputs;
  for (const std::string& output : model.output_names()) {
    if (loss == LossKind::External) gradient_inputs.push_back(gradient_name(output));
  }
  NamedTensors given = read_inputs(job, model, gradient_inputs);
  const int64_t each_step = job.compile.scale.batches();
  ImportOptions import{
      .dims = job.dims, .given = given, .row_batches = each_step, .training = true};
  for (const std::string& name : gradient_inputs) import.given.erase(name);
  ImportedModel imported = model.import(import);
  TrainingOptions options = settings.training;
  options.statistics = std::move(imported.statistics);
  for (const TensorInfo& tensor : imported.graph.tensors) options.declared_types.add(tensor.type);
  set_precision(imported.graph, job.precision);

  PreparedTraining prepared{.variable_shapes = variable_shapes(imported.graph)};
  TrainingGraph training = grow_training(std::move(imported.graph), options);
  for (const Parameter& parameter : training.parameters) {
    prepared.variable_shapes[parameter.name] = training.graph.shape(parameter.weight);
  }
  if (job.computes_values()) add_labels(given, training, settings.labels);
  const Batches batches = batches_of(training.graph, given);
  const size_t count = count_batches(batches, training.labels, each_step);

  prepared.results = results_of(
      job, model, compile_training(std::move(training), machine, job.compile, settings.recompute),
      std::move(imported.fixed_inputs));
  Program& program = prepared.results.program;
  if (loss != LossKind::External) program.output_names = {std::string(kLossOutput)};
  if (job.computes_values()) {
    prepared.inputs =
        bind_batches(program, batches, std::min<size_t>(count, options.steps * each_step));
  }
  return prepared;
}

std::vector<double> losses_of(const Results& results) {
  std::vector<double> losses;
  for (const auto& [id, tensors] : results.values.stored) {
    if (results.program.streams[id].name != kLossOutput) continue;
    const size_t each_step = results.program.replicas * results.program.micro_batches;
    for (size_t first = 0; first < tensors.size(); first += each_step)
      losses.push_back(mean_of_scalars(std::span(tensors).subspan(first, each_step)));
  }
  return losses;
}

NamedTensors trained_tensors(const PreparedTraining& prepared) {
  const NamedTensors& variables = prepared.results.values.variables;
  NamedTensors tensors;
  for (const auto& [name, shape] : prepared.variable_shapes) {
    if (name.empty() || element_count(shape) == 0) continue;
    const auto master = variables.find(master_name(name));
    tensors[name] = master != variables.end() ? master->second : variables.at(name);
    tensors[name].shape = shape;
  }
  return tensors;
}

}  // namespace quiltsim
