#include "jobs/train.h"

#include "compiler/driver/compile_training.h"
#include "compiler/passes/precision.h"
#include "jobs/batches.h"
#include "jobs/labels.h"
#include "jobs/prepare.h"
#include "jobs/thread_limit.h"
#include "target/program_file.h"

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

struct PreparedTraining {
  Results results;
  StreamTensors inputs;  ///< Every batch of every input. Empty for a timing-only run.
  std::map<std::string, Shape> variable_shapes;  ///< Of the initializers that the steps change.
};

/// Compiles the model's training step. The program may not fit the machine.
PreparedTraining prepare_training(const Job& job, const OnnxModel& model) {
  const Machine machine = machine_of(job);
  const LossKind loss = job.training.loss;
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
  TrainingOptions options = job.training;
  options.records = std::move(imported.records);
  options.refuses_open_questions = values;
  options.statistics = std::move(imported.statistics);
  for (const TensorInfo& tensor : imported.graph.tensors) options.declared_types.add(tensor.type);
  set_precision(imported.graph, float_type(job.types, imported.graph, machine));

  PreparedTraining prepared{.variable_shapes = variable_shapes(imported.graph)};
  TrainingGraph training = grow_training(std::move(imported.graph), options);
  narrow_products(training.graph, job.types);
  for (const Parameter& parameter : training.parameters) {
    prepared.variable_shapes[parameter.name] = training.graph.shape(parameter.weight);
  }
  if (values) add_labels(given, training.labels, training.classes, job.labels);
  // Files that do not suit are refused before the long compilation.
  if (values)
    count_batches(split_batches(input_streams(training.graph), given), training.labels, each_step);

  prepared.results = results_of(
      job, model,
      compile_training(std::move(training), machine, compile_options(job), job.recompute),
      std::move(imported.fixed_inputs), std::move(imported.notices));
  Program& program = prepared.results.program;
  if (loss != LossKind::External) program.output_names = {std::string(kLossOutput)};
  prepared.results.options.values = values;
  prepared.results.invocation = invocation_of(Command::Train, job, machine);
  if (values) prepared.inputs = bind_rows(program, given);
  return prepared;
}

/// The weights and running statistics after a run with values. Master weights take precedence.
NamedTensors trained_tensors(const NamedTensors& variables,
                             const std::map<std::string, Shape>& shapes) {
  NamedTensors tensors;
  for (const auto& [name, shape] : shapes) {
    if (name.empty() || element_count(shape) == 0) continue;
    const auto master = variables.find(master_name(name));
    tensors[name] = master != variables.end() ? master->second : variables.at(name);
    tensors[name].shape = shape;
  }
  return tensors;
}

std::string memory_advice(const Results& results, RecomputeMode mode) {
  const Bytes peak = fullest_memory(results.program).peak();
  const std::string_view beyond =
      peak > results.machine.tile.sram_bytes ? ", which is more than a tile has" : "";
  if (mode == RecomputeMode::Auto) {
    return fmt::format("With recomputation, the smallest budget that would work is {} bytes{}.",
                       peak, beyond);
  }
  // Recomputing frees nothing that is resident.
  const Bytes budget =
      results.memory_budget > 0 ? results.memory_budget : results.machine.tile.sram_bytes;
  const bool may_help = fullest_memory(results.program).resident_bytes < budget;
  return fmt::format("This mode needs a budget of {} bytes{}{}.", peak, beyond,
                     may_help ? "; --recompute auto may need less" : "");
}

/// fp16's safe defaults take memory that a user may prefer to spend otherwise.
std::string half_precision_advice(const Results& results, const TrainingOptions& options) {
  const bool by_default = !options.loss_scale && !options.dynamic_loss_scale;
  if (!by_default || results.program.training.loss_scale == 1) return "";
  return fmt::format("\nAt a risk to accuracy, --loss-scale 128 frees gradients sooner{}.",
                     options.optimizer.master_weights
                         ? ", and --master-weights off drops the weights' fp32 copies"
                         : "");
}

}  // namespace

void train(const Job& job, RunResult& result) {
  require(!is_compiled(job), "{} is a program, but train needs a model", job.model.string());
  check_reporting(job);
  const Reporting& reporting = job.reporting;
  require(!job.plan_only || (job.labels.empty() && reporting.trained_model.empty()),
          "--plan-only computes no values");
  const ThreadLimit limit(job.threads);
  const OnnxModel model = model_of(job);
  PreparedTraining prepared = prepare_training(job, model);
  Results& results = result.results = std::move(prepared.results);
  try {
    simulate_or_report_memory(job, prepared.inputs, results);
  } catch (const DoesNotFit& error) {
    throw DoesNotFit(fmt::format("{}\n{}{}", error.what(),
                                 memory_advice(results, job.recompute.mode),
                                 half_precision_advice(results, job.training)));
  }
  if (results.options.values && results.timing) {
    result.weights = trained_tensors(results.values.variables, prepared.variable_shapes);
  }
  make_outputs_folder(reporting.paths);
  if (!reporting.trained_model.empty()) model.save_with(reporting.trained_model, result.weights);
  if (!reporting.output.empty()) write_program(results.program, reporting.output);
  report(job, result);
}

RunResult train(const Job& job) {
  RunResult result;
  train(job, result);
  return result;
}

}  // namespace quiltsim
