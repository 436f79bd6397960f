#include "compiler/onnx/import.h"
#include "target/program_file.h"
#include "target/quantity.h"
#include "tools/cli/commands.h"
#include "tools/cli/progress.h"
#include "tools/training_job.h"

namespace quiltsim {
namespace {

using Text = const std::string&;

template <typename Number>
Option number_option(std::string name, std::string help, Number& value) {
  return {std::move(name), "X", std::move(help),
          [&value](Text text) { value = parse_quantity(text, Dimension::Count); }};
}

Option list_option(std::string name, std::string value_name, Text help,
                   std::vector<std::string>& list) {
  return {std::move(name), std::move(value_name), help + "; repeatable",
          [&list](Text text) { list.push_back(text); }, true};
}

Option flag_option(std::string name, std::string help, bool& flag) {
  return {std::move(name), "", std::move(help), [&flag](Text) { flag = true; }};
}

/// `words` are in the order of the enumeration.
template <typename Enum>
Option choice_option(std::string name, std::vector<std::string> words, std::string help,
                     Enum& value) {
  std::string value_name;
  for (Text word : words) value_name += (value_name.empty() ? "" : "|") + word;
  return {std::move(name), value_name, std::move(help),
          [&value, words](Text word) { value = static_cast<Enum>(parse_choice(word, words)); }};
}

OptionGroup loss_options(Job& job, TrainingOptions& options) {
  const auto set_loss = [&](Text word) {
    constexpr std::string_view kPrefix = "output:";
    const bool named = word.starts_with(kPrefix);
    if (named) options.loss_output = word.substr(kPrefix.size());
    options.loss = static_cast<LossKind>(parse_choice(
        named ? "output:NAME" : word, {"cross-entropy", "mse", "output:NAME", "external"}));
  };
  const auto set_scale = [&](Text word) {
    options.dynamic_loss_scale = word == "dynamic";
    if (!options.dynamic_loss_scale) options.loss_scale = parse_quantity(word, Dimension::Count);
  };
  return {
      "Loss and gradients",
      {{"loss", "KIND", "cross-entropy (default), mse, output:NAME or external", set_loss},
       path_option("labels", "FILE", "Classes, or the targets of mse", job.labels),
       {"loss-scale", "X|dynamic", "Multiply the loss (default: dynamic in fp16)", set_scale},
       list_option("train", "PATTERN", "Train these initializers too", options.train),
       list_option("freeze", "PATTERN", "Leave these unchanged", options.freeze),
       flag_option("gradients", "Add each parameter's NAME.grad to the results", options.gradients),
       flag_option("input-gradients", "Add each float input's", options.input_gradients),
       choice_option("pool-ties", {"first", "share"},
                     "Which equal maxima take a pool's gradient (default: first)",
                     options.pool_ties)}};
}

OptionGroup optimizer_options(TrainingOptions& options) {
  Optimizer& optimizer = options.optimizer;
  return {
      "Optimiser",
      {choice_option("optimizer", {"sgd", "adam", "adamw"}, "As torch.optim (default: sgd)",
                     optimizer.kind),
       {"steps", "N", "Steps take the input's batches in turn (default: 1)",
        [&](Text text) { options.steps = parse_integer(text, 1, kMostSteps); }},
       number_option("lr", "The learning rate (default: 0.001)", optimizer.learning_rate),
       number_option("momentum", "For sgd (default: 0)", optimizer.momentum),
       number_option("weight-decay", "Default: 0.01 for adamw, otherwise 0",
                     optimizer.weight_decay),
       number_option("beta1", "For Adam (default: 0.9)", optimizer.beta1),
       number_option("beta2", "For Adam (default: 0.999)", optimizer.beta2),
       number_option("eps", "For Adam (default: 1e-8)", optimizer.epsilon),
       {"master-weights", "on|off", "Update fp32 copies of fp16 weights (default: on)",
        [&](Text word) { optimizer.master_weights = parse_choice(word, {"on", "off"}) == 0; }}}};
}

OptionGroup recompute_options(RecomputeOptions& options) {
  return {
      "Recomputation",
      {choice_option("recompute", {"none", "norm-only", "standard", "all", "pipeline", "auto"},
                     "Default: auto, which recomputes only what the budget needs", options.mode),
       list_option("checkpoint", "TENSOR", "Keep this tensor", options.checkpoints)}};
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

Usage train_usage(Job& job, TrainingSettings& settings, const OptionGroup& results) {
  return {
      "train MODEL.onnx",
      &job.model,
      {input_options(job), loss_options(job, settings.training),
       optimizer_options(settings.training), recompute_options(settings.recompute), results,
       machine_options(job), compiler_options(job), scaling_options(job), simulator_options(job)}};
}

ExitStatus train_command(const Arguments& arguments) {
  Job job;
  TrainingSettings settings;
  Reporting reporting;
  std::filesystem::path saved_model, saved_program;
  OptionGroup outputs = result_options(job, reporting);
  outputs.options.insert(outputs.options.end(),
                         {output_option("save-model", "FILE.onnx",
                                        "Write the model with its trained weights", saved_model),
                          output_option("output,o", "PROGRAM",
                                        "Write the program, for run and inspect", saved_program)});
  const Usage usage = train_usage(job, settings, outputs);
  if (!parse_arguments(usage, arguments)) return ExitStatus::Done;
  check_result_options(job, reporting);
  require(!is_program_file(job.model), "{} is a program, but train needs a model",
          job.model.string());
  FileGuard guard = guard_of(job, reporting);
  guard.writes(saved_model, "--save-model");
  guard.writes(saved_program, "-o");
  if (const std::filesystem::path weights = saved_model.string() + ".data";
      !saved_model.empty() && std::filesystem::exists(weights)) {
    guard.writes(weights, "--save-model");
  }
  guard.check();
  job.simulate.values = job.simulate.values || !job.labels.empty() || !saved_model.empty();

  ProgressLine progress(job);
  const OnnxModel model(job.model);
  PreparedTraining prepared = prepare_training(job, settings, model);
  Results& results = prepared.results;
  try {
    simulate_or_report_memory(job, prepared.inputs, results, reporting);
  } catch (const DoesNotFit& error) {
    throw DoesNotFit(fmt::format("{}\n{}{}", error.what(),
                                 memory_advice(results, settings.recompute.mode),
                                 half_precision_advice(results, settings.training)));
  }
  make_outputs_folder(reporting.paths);
  if (!saved_model.empty()) model.save_with(saved_model, trained_tensors(prepared));
  if (!saved_program.empty()) write_program(results.program, saved_program);
  progress.clear();
  return report(results, reporting, summary_stream(guard));
}

}  // namespace quiltsim
