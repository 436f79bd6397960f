#include "tools/training_job.h"

#include "compiler/passes/precision.h"
#include "compiler/driver/compile_training.h"
#include "tools/batches.h"
#include "tools/labels.h"

namespace quiltsim {
namespace {

Table<StreamId, Stream> input_streams(const Graph& graph) {
  Table<StreamId, Stream> streams;
  for (const Op& op : graph.ops) {
    const auto* input = op.as<op::Input>();
    if (!input || input->supply != Supply::User) continue;
    streams.add({.name = input->name,
                 .direction = Direction::Load,
                 .shape = graph.shape(op.outputs[0]),
                 .batch_axis = input->batch_axis});
  }
  return streams;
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
  require(job.labels.empty() || loss == LossKind::CrossEntropy || loss == LossKind::MeanSquare,
          "--labels is for the losses cross-entropy and mse");
  std::vector<std::string> gradient_inputs;
  for (const std::string& output : model.output_names()) {
    if (loss == LossKind::External) gradient_inputs.push_back(gradient_name(output));
  }
  NamedTensors given = read_inputs(job, model, gradient_inputs);
  const int64_t each_step = job.compile.scale.batches();
  ImportOptions import = import_options(job, given);
  import.row_batches = each_step;
  import.training = true;
  for (const std::string& name : gradient_inputs) import.given.erase(name);
  ImportedModel imported = model.import(import);
  const bool values = computes_values(job, given, imported.fixed_inputs, input_names(model, false));
  TrainingOptions options = settings.training;
  options.records = std::move(imported.records);
  options.refuses_open_questions = values;
  options.statistics = std::move(imported.statistics);
  for (const TensorInfo& tensor : imported.graph.tensors) options.declared_types.add(tensor.type);
  set_precision(imported.graph, job.precision);

  PreparedTraining prepared{.variable_shapes = variable_shapes(imported.graph)};
  TrainingGraph training = grow_training(std::move(imported.graph), options);
  for (const Parameter& parameter : training.parameters) {
    prepared.variable_shapes[parameter.name] = training.graph.shape(parameter.weight);
  }
  if (values) add_labels(given, training.labels, training.classes, job.labels);
  // Files that do not suit are refused before the long compilation.
  if (values)
    count_batches(split_batches(input_streams(training.graph), given), training.labels, each_step);

  prepared.results = results_of(
      job, model, compile_training(std::move(training), machine, job.compile, settings.recompute),
      std::move(imported.fixed_inputs));
  Program& program = prepared.results.program;
  if (loss != LossKind::External) program.output_names = {std::string(kLossOutput)};
  prepared.results.options.values = values;
  if (values) prepared.inputs = bind_rows(program, given);
  return prepared;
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
