#pragma once

#include "compiler/driver/compile.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/narrow_types.h"
#include "compiler/plan/cost_file.h"
#include "compiler/recompute/modes.h"
#include "jobs/input_files.h"
#include "jobs/progress.h"
#include "jobs/results/writers.h"
#include "jobs/sweep/part.h"

namespace quiltsim {

/// What to do with a job's results. An empty path is not written.
struct Reporting {
  ResultPaths paths;
  std::filesystem::path output;  ///< A program, a calibration, or a sweep's folder.
  std::filesystem::path trained_model;
  std::filesystem::path expect;
  std::optional<double> tolerance;
  bool errors = false;   ///< Of each node, against an fp32 run.
  std::string baseline;  ///< What the report compares the run with.
  std::filesystem::path baseline_file;
};

struct SweepSettings {
  std::filesystem::path study;
  std::optional<std::string> text;  ///< Stands for the content of `study`, which need not exist.
  std::optional<int64_t> jobs;
  bool on_slurm = false;
  std::vector<std::string> sbatch_options;
  std::optional<Part> part;
  bool one_stage = false;
  /// This build's `quiltsim` command, which Slurm's tasks run.
  std::filesystem::path command;
  /// Gives each point a copy of this process, so that a crash costs one point and no point waits
  /// for the SystemC kernel. Only a process that has done no parallel work can be copied safely.
  bool forks = false;
};

struct CalibrationSettings {
  std::filesystem::path measured;
  std::vector<std::string> keys;
  std::optional<int64_t> programs;
};

/// The prompt itself is the input of this name.
inline constexpr std::string_view kPromptInput = "prompt";

struct GenerationSettings {
  std::optional<int64_t> batch, prompt_tokens;
  int64_t new_tokens = 32;
  std::optional<DType> cache;
};

/// All that a command can be told. `settings/table.cpp` names the parts for users.
struct Job {
  std::filesystem::path model;              ///< A model, a stored program, or traffic.
  std::optional<OnnxModel> onnx;            ///< Stands for the file, which need not exist.
  std::shared_ptr<const Results> compiled;  ///< So does this: see Executable.

  std::string machine;                    ///< Empty for mk2, or for a stored program's own.
  std::optional<Machine> loaded_machine;  ///< Wins over `machine`.
  std::vector<std::string> overrides;
  std::optional<int64_t> threads;

  Inputs inputs;
  Labels labels;
  std::map<std::string, int64_t> dims;
  BatchAxes batch_axes;
  std::vector<std::string> until;  ///< The tensors at which the model is cut.
  TypeChoice types;
  CompileOptions compile;
  std::set<std::string> dumped_passes;
  GenerationSettings generation;
  TrainingOptions training;
  RecomputeOptions recompute;
  SimulateOptions simulate;
  bool plan_only = false;  ///< Stops before the simulation.

  Reporting reporting;
  SweepSettings sweep;
  CalibrationSettings calibration;
  std::optional<char> decimal_mark;  ///< Of a CSV file.
  int64_t costliest_steps = 20;      ///< Those whose runners-up `validate` tries.
  Progress progress;

  std::optional<CostFile> cost_file;  ///< Where `compile.costs` came from.
  std::vector<GivenSetting> given;    ///< What the user said, for the command that repeats it.
  /// The compiler's settings that the user gave, by name. A stored program refuses them.
  std::vector<std::string> compiler_settings;
  std::vector<std::filesystem::path> setting_files;  ///< The cost and plan files that were read.
};

}  // namespace quiltsim
