#include "tools/job.h"

#include <algorithm>

#include "compiler/onnx/import.h"
#include "compiler/passes/precision.h"
#include "compiler/training/training.h"
#include "target/machine_file.h"
#include "target/program_file.h"
#include "tools/batches.h"

namespace quiltsim {
namespace {

std::vector<std::string> input_names(const OnnxModel& model, bool with_default) {
  std::vector<std::string> names;
  for (const ModelInput& input : model.inputs()) {
    if (input.has_default == with_default) names.push_back(input.name);
  }
  return names;
}

PreparedJob prepare_model(const Job& job) {
  const Machine machine = machine_of(job);
  const OnnxModel model(job.model);
  ImportOptions options = {.dims = job.dims, .given = read_inputs(job, model)};
  if (job.compile.scale.batches() > 1) options.row_batches = job.compile.scale.batches();
  ImportedModel imported = model.import(options);
  set_precision(imported.graph, job.precision);
  Program program = compile(std::move(imported.graph), machine, job.compile);
  return {results_of(job, model, std::move(program), std::move(imported.fixed_inputs)),
          std::move(options.given)};
}

PreparedJob prepare_stored(const Job& job) {
  if (!job.compiler_settings.empty()) {
    refuse("{} applies to a model, but {} is already compiled", job.compiler_settings[0],
           job.model.string());
  }
  Results results = {job.model.filename(), read_program(job.model), {}, job.simulate};
  results.stored = true;
  const Program& program = results.program;
  results.machine =
      job.machine.empty() ? with_overrides(program.machine, job.overrides) : machine_of(job);
  std::vector<std::string> others;
  for (const Stream& stream : program.streams) {
    if (stream.direction == Direction::Load) others.push_back(stream.name);
  }
  NamedTensors given = read_inputs(job.inputs, program.input_names, others);
  return {std::move(results), std::move(given)};
}

/// What a stream carried in the last step: its batches' rows, or their mean loss.
Tensor last_step_of(const Program& program, const Stream& stream, std::span<const Tensor> tensors) {
  const size_t batches = stream.per_batch ? program.replicas * program.micro_batches : 1;
  tensors = tensors.last(std::min(batches, tensors.size()));
  if (program.training.steps > 0 && stream.name == kLossOutput && stream.shape.empty())
    return Tensor::of_reals(stream.host_type, {}, {mean_of_scalars(tensors)});
  return join_batches(tensors);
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
  std::vector<NamedTensor> tensors;
  for (const std::string& name : program.output_names) {
    if (all.contains(name)) tensors.push_back({name, all.at(name)});
    unlisted.erase(name);
  }
  for (const std::string& name : unlisted) tensors.push_back({name, std::move(all.at(name))});
  return tensors;
}

}  // namespace

Machine machine_of(const Job& job) {
  Machine machine = load_machine(job.machine.empty() ? "mk2" : job.machine, job.overrides);
  require(job.compile.memory_budget <= machine.tile.sram_bytes,
          "the memory budget of {} bytes is above a tile's {} bytes of SRAM",
          job.compile.memory_budget, machine.tile.sram_bytes);
  check(job.compile.scale, machine);
  if (job.cost_file) require_made_for(*job.cost_file, machine);
  return machine;
}

NamedTensors read_inputs(const Job& job, const OnnxModel& model,
                         const std::vector<std::string>& extra_names) {
  std::vector<std::string> others = input_names(model, true);
  others.insert(others.end(), extra_names.begin(), extra_names.end());
  return read_inputs(job.inputs, input_names(model, false), others);
}

Results results_of(const Job& job, const OnnxModel& model, Program program,
                   std::vector<FixedInput> fixed_inputs) {
  require_followed(job.compile.pins, program);
  const Machine machine = program.machine;
  program.fixed_inputs = std::move(fixed_inputs);
  program.input_names = input_names(model, false);
  program.output_names = model.output_names();
  return {job.model.filename(), std::move(program), machine, job.simulate};
}

PreparedJob prepare(const Job& job) {
  return is_program_file(job.model) ? prepare_stored(job) : prepare_model(job);
}

void simulate(const Job& job, const StreamTensors& inputs, Results& results) {
  require(!job.plan_only || !job.simulate.values, "--plan-only computes no values");
  const std::set<int64_t>& traced = job.simulate.traced_tiles;
  require(traced.lower_bound(results.machine.tiles) == traced.end(),
          "--trace-tiles: the machine's last tile is {}", results.machine.tiles - 1);
  results.memory_budget = job.compile.memory_budget;
  if (!results.stored) require_fit(results.program, job.compile);
  if (job.plan_only) return;
  results.options.values = job.computes_values();
  try {
    auto [timing, values] = simulate(results.program, results.machine, results.options, inputs);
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
}

}  // namespace quiltsim
