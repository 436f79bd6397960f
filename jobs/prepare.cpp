#include "jobs/prepare.h"

#include <algorithm>

#include "compiler/passes/precision.h"
#include "compiler/training/training.h"
#include "jobs/batches.h"
#include "jobs/labels.h"
#include "jobs/report/report.h"
#include "target/machine_file.h"
#include "target/program_file.h"

namespace quiltsim {
namespace {

bool asks_for_values(const Job& job) {
  const Reporting& reporting = job.reporting;
  return job.simulate.values || !reporting.paths.outputs.empty() || !reporting.expect.empty() ||
         reporting.errors;
}

/// The job's machine, with `otherwise` as its base if it names none.
Machine chosen_machine(const Job& job, const std::function<Machine()>& otherwise) {
  if (job.loaded_machine) return with_overrides(*job.loaded_machine, job.overrides);
  return job.machine.empty() ? otherwise() : load_machine(job.machine, job.overrides);
}

PreparedJob prepare_model(const Job& job) {
  require(job.labels.empty(), "--labels is for a stored training program; train takes a model");
  const Machine machine = machine_of(job);
  const OnnxModel model = model_of(job);
  NamedTensors given = read_inputs(job, model);
  ImportedModel imported = import_for_run(job, model, given);
  set_precision(imported.graph, float_type(job.types, imported.graph, machine));
  narrow_products(imported.graph, job.types);
  Program program = compile(std::move(imported.graph), machine, compile_options(job));
  return {results_of(job, model, std::move(program), std::move(imported.fixed_inputs),
                     std::move(imported.notices)),
          std::move(given)};
}

PreparedJob prepare_stored(const Job& job) {
  if (!job.compiler_settings.empty()) {
    refuse("{} applies to a model, but {} is already compiled", job.compiler_settings[0],
           job.model.string());
  }
  Results results = job.compiled ? *job.compiled
                                 : Results{.model = job.model.filename(),
                                           .program = read_program(job.model),
                                           .stored = true};
  results.options = simulate_options(job);
  const Program& program = results.program;
  results.machine =
      chosen_machine(job, [&] { return with_overrides(program.machine, job.overrides); });
  std::vector<std::string> others;
  for (const Stream& stream : program.streams) {
    if (stream.direction == Direction::Load && stream.supply == Supply::User)
      others.push_back(stream.name);
  }
  for (const FixedInput& input : program.fixed_inputs) others.push_back(input.name);
  NamedTensors given = read_inputs(job.inputs, program.input_names, others);
  require(job.labels.empty() || !labels_name(program).empty(), "{} takes no labels",
          job.model.string());
  require_fixed_values(program, given);
  return {std::move(results), std::move(given)};
}

/// What a stream carried in the last step: its batches' rows, or their mean loss.
Tensor last_step_of(const Program& program, const Stream& stream, std::span<const Tensor> tensors) {
  const size_t batches = stream.per_batch ? program.replicas * program.micro_batches : 1;
  tensors = tensors.last(std::min(batches, tensors.size()));
  if (program.training.steps > 0 && stream.name == kLossOutput && stream.shape.empty())
    return Tensor::of_reals(stream.host_type, {}, {mean_of_scalars(tensors)});
  return join_batches(tensors, stream.batch_axis);
}

/// The loss that each step saw. Under an external loss, an output of that name is the model's own.
std::vector<double> losses_of(const Results& results) {
  const Program& program = results.program;
  const std::string gradient = gradient_name(std::string(kLossOutput));
  const bool external = std::ranges::any_of(program.streams, [&](const Stream& stream) {
    return stream.direction == Direction::Load && stream.name == gradient;
  });
  std::vector<double> losses;
  if (program.training.steps == 0 || external) return losses;
  const size_t each_step = program.replicas * program.micro_batches;
  for (const auto& [id, tensors] : results.values.stored) {
    if (program.streams[id].name != kLossOutput || element_count(program.streams[id].shape) != 1)
      continue;
    for (size_t first = 0; first + each_step <= tensors.size(); first += each_step)
      losses.push_back(mean_of_scalars(std::span(tensors).subspan(first, each_step)));
  }
  return losses;
}

/// The last step's tensor of each stream that was stored: first the model's outputs, then the
/// others.
std::vector<NamedTensor> output_tensors(const Results& results) {
  const Program& program = results.program;
  NamedTensors all;
  std::set<std::string> unlisted;
  for (const auto& [id, tensors] : results.values.stored) {
    all[program.streams[id].name] = last_step_of(program, program.streams[id], tensors);
    unlisted.insert(program.streams[id].name);
  }
  for (const Stream& stream : program.streams) {
    const auto lengths = all.find(length_output(stream.name));
    if (stream.direction != Direction::Store || lengths == all.end()) continue;
    all[stream.name] = trim_batches(stream, all.at(stream.name), lengths->second.integers());
    unlisted.erase(lengths->first);
    all.erase(lengths);
  }
  std::vector<NamedTensor> tensors;
  for (const std::string& name : program.output_names) {
    if (all.contains(name)) tensors.push_back({name, all.at(name)});
    unlisted.erase(name);
  }
  for (const std::string& name : unlisted) tensors.push_back({name, std::move(all.at(name))});
  return tensors;
}

}  // namespace

bool is_compiled(const Job& job) {
  return job.compiled || (!job.onnx && is_program_file(job.model));
}

OnnxModel model_of(const Job& job) {
  require(job.until.empty() || job.reporting.trained_model.empty(),
          "--save-model writes the whole model, so it cannot follow --until");
  const OnnxModel model = job.onnx ? *job.onnx : OnnxModel(job.model);
  return job.until.empty() ? model : model.until(job.until);
}

Machine machine_of(const Job& job) {
  Machine machine = chosen_machine(job, [&] { return load_machine("mk2", job.overrides); });
  require(job.compile.memory_budget <= machine.tile.sram_bytes,
          "the memory budget of {} bytes is above a tile's {} bytes of SRAM",
          job.compile.memory_budget, machine.tile.sram_bytes);
  check(job.compile.scale, machine);
  if (job.cost_file) require_made_for(*job.cost_file, machine);
  return machine;
}

std::vector<std::string> input_names(const OnnxModel& model, bool with_default) {
  std::vector<std::string> names;
  for (const ModelInput& input : model.inputs()) {
    if (input.has_default == with_default) names.push_back(input.name);
  }
  return names;
}

ImportOptions import_options(const Job& job, NamedTensors given) {
  return {.dims = job.dims,
          .given = std::move(given),
          .batch_axes = job.batch_axes,
          .keeps_fp64 = !job.types.precision};
}

ImportedModel import_for_run(const Job& job, const OnnxModel& model, const NamedTensors& given) {
  ImportOptions options = import_options(job, given);
  if (job.compile.scale.batches() > 1) options.row_batches = job.compile.scale.batches();
  return model.import(options);
}

CompileOptions compile_options(const Job& job) {
  CompileOptions options = job.compile;
  options.progress = job.progress;
  if (job.dumped_passes.empty()) return options;
  options.after_pass = [passes = job.dumped_passes](std::string_view pass, const Graph& graph) {
    if (passes.contains(std::string(pass))) {
      fmt::print(stderr, "Graph after {}:\n{}\n", pass, to_string(graph));
    }
  };
  return options;
}

SimulateOptions simulate_options(const Job& job) {
  SimulateOptions options = job.simulate;
  const ResultPaths& paths = job.reporting.paths;
  if (!paths.report.empty()) options.timeline_slices = kReportSlices;
  if (!paths.trace.empty()) options.timeline_slices = kEverySpan;
  return options;
}

bool computes_values(const Job& job, const NamedTensors& given,
                     const std::vector<FixedInput>& fixed, const std::vector<std::string>& inputs) {
  if (asks_for_values(job) || !job.labels.empty() || !job.reporting.trained_model.empty()) {
    return true;
  }
  const auto is_fixed = [&](const auto& entry) {
    return std::ranges::count(fixed, entry.first, &FixedInput::name) > 0;
  };
  const auto is_given = [&](const std::string& name) { return given.contains(name); };
  const bool only_decides = !given.empty() && std::ranges::all_of(given, is_fixed) &&
                            !std::ranges::all_of(inputs, is_given);
  return !job.inputs.empty() && !only_decides;
}

NamedTensors read_inputs(const Job& job, const OnnxModel& model,
                         const std::vector<std::string>& extra_names) {
  std::vector<std::string> others = input_names(model, true);
  others.insert(others.end(), extra_names.begin(), extra_names.end());
  return read_inputs(job.inputs, input_names(model, false), others);
}

Results results_of(const Job& job, const OnnxModel& model, Program program,
                   std::vector<FixedInput> fixed_inputs, std::vector<std::string> notices) {
  require_followed(job.compile.pins, program);
  const Machine machine = program.machine;
  program.fixed_inputs = std::move(fixed_inputs);
  program.input_names = input_names(model, false);
  program.output_names = model.output_names();
  Results results{job.model.filename(), std::move(program), machine, simulate_options(job)};
  results.notices = std::move(notices);
  return results;
}

PreparedJob prepare(const Job& job) {
  PreparedJob prepared = is_compiled(job) ? prepare_stored(job) : prepare_model(job);
  const Program& program = prepared.results.program;
  prepared.results.invocation = invocation_of(Command::Run, job, prepared.results.machine);
  prepared.results.options.values =
      computes_values(job, prepared.given, program.fixed_inputs, program.input_names);
  return prepared;
}

void simulate(const Job& job, const StreamTensors& inputs, Results& results) {
  require(!job.plan_only || !asks_for_values(job), "--plan-only computes no values");
  const std::set<int64_t>& traced = job.simulate.traced_tiles;
  require(traced.lower_bound(results.machine.tiles) == traced.end(),
          "--trace-tiles: the machine's last tile is {}", results.machine.tiles - 1);
  results.memory_budget = job.compile.memory_budget;
  if (!results.stored) require_fit(results.program, job.compile);
  if (job.plan_only) return;
  try {
    SimulateOptions options = results.options;
    options.progress = job.progress;
    auto [timing, values] = simulate(results.program, results.machine, options, inputs);
    results.timing = std::move(timing);
    results.values = std::move(values);
    if (const double share = utilisation(results); share > 1) {
      throw InvalidProgram(fmt::format("the program's FLOPs give a utilisation of {}", share));
    }
  } catch (const InvalidProgram& fault) {
    if (results.stored) throw;
    throw InternalError(fault.what());
  }
  results.tensors = output_tensors(results);
  results.losses = losses_of(results);
}

}  // namespace quiltsim
