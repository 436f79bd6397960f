#pragma once

#include "jobs/job.h"

// The steps that the commands are made of.

namespace quiltsim {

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
bool is_compiled(const Job& job);
OnnxModel model_of(const Job& job);
Machine machine_of(const Job& job);
ImportOptions import_options(const Job& job, NamedTensors given);
ImportedModel import_for_run(const Job& job, const OnnxModel& model, const NamedTensors& given);
CompileOptions compile_options(const Job& job);
SimulateOptions simulate_options(const Job& job);
/// Inputs that only decide a branch or a shape do not ask for values, unless there are no others.
bool computes_values(const Job& job, const NamedTensors& given,
                     const std::vector<FixedInput>& fixed, const std::vector<std::string>& inputs);
std::vector<std::string> input_names(const OnnxModel& model, bool with_default);
NamedTensors read_inputs(const Job& job, const OnnxModel& model,
                         const std::vector<std::string>& extra_names = {});
Results results_of(const Job& job, const OnnxModel& model, Program program,
                   std::vector<FixedInput> fixed_inputs, std::vector<std::string> notices);

}  // namespace quiltsim
