#pragma once

#include "compiler/driver/compile.h"
#include "compiler/onnx/import.h"
#include "compiler/plan/cost_file.h"
#include "tools/input_files.h"
#include "tools/results/results.h"

namespace quiltsim {

/// One model or stored program, and how to compile and simulate it.
struct Job {
  std::filesystem::path model;
  std::string machine;  ///< Empty for mk2, or for a stored program's own.
  std::vector<std::string> overrides;
  InputFiles inputs;
  std::filesystem::path labels;  ///< For training.
  std::map<std::string, int64_t> dims;
  BatchAxes batch_axes;
  std::optional<DType> precision;
  CompileOptions compile;
  SimulateOptions simulate;
  std::optional<CostFile> cost_file;  ///< Where `compile.costs` came from.
  bool plan_only = false;             ///< Stops before the simulation.
  /// The compiler's settings that the user gave, by name. A stored program refuses them.
  std::vector<std::string> compiler_settings;
  std::vector<std::filesystem::path> setting_files;  ///< The cost and plan files that were read.
};

/// A program that is ready to run, and the inputs that the user gave. `results.options` says
/// whether the run computes values.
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
ImportOptions import_options(const Job& job, NamedTensors given);
/// Inputs that only decide a branch or a shape do not ask for values, unless there are no others.
bool computes_values(const Job& job, const NamedTensors& given,
                     const std::vector<FixedInput>& fixed, const std::vector<std::string>& inputs);
std::vector<std::string> input_names(const OnnxModel& model, bool with_default);
NamedTensors read_inputs(const Job& job, const OnnxModel& model,
                         const std::vector<std::string>& extra_names = {});
Results results_of(const Job& job, const OnnxModel& model, Program program,
                   std::vector<FixedInput> fixed_inputs);

}  // namespace quiltsim
