#pragma once

#include "compiler/compile.h"
#include "compiler/plan/cost_file.h"
#include "tools/input_files.h"
#include "tools/results/results.h"

namespace quiltsim {

class OnnxModel;

/// One model or stored program, and how to compile and simulate it.
struct Job {
  std::filesystem::path model;
  std::string machine;  ///< Empty for mk2, or for a stored program's own.
  std::vector<std::string> overrides;
  InputFiles inputs;
  std::map<std::string, int64_t> dims;
  std::optional<DType> precision;
  CompileOptions compile;
  SimulateOptions simulate;
  std::optional<CostFile> cost_file;  ///< Where `compile.costs` came from.
  bool plan_only = false;             ///< Stops before the simulation.
  /// The compiler's settings that the user gave, by name. A stored program refuses them.
  std::vector<std::string> compiler_settings;

  bool computes_values() const { return simulate.values || !inputs.empty(); }
};

/// A program that is ready to run, and the inputs that the user gave.
struct PreparedJob {
  Results results;
  NamedTensors given;
};

/// Compiles the model for inference, or loads the stored program. It may not fit the machine.
PreparedJob prepare(const Job& job);

/// Runs `results.program`, and fills in the timing, the values and the output tensors. Throws
/// DoesNotFit, and leaves `results` fit for a report of its memory.
void simulate(const Job& job, const StreamTensors& inputs, Results& results);

// The parts of `prepare`, for commands that build another graph from the model.
Machine machine_of(const Job& job);
NamedTensors read_inputs(const Job& job, const OnnxModel& model,
                         const std::vector<std::string>& extra_names = {});
Results results_of(const Job& job, const OnnxModel& model, Program program,
                   std::vector<FixedInput> fixed_inputs);

}  // namespace quiltsim
