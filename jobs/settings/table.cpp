// The table of settings. Flags and their help, the keys of studies, Python's keywords, docstrings
// and stubs, and docs/commands.md all come from it.

#include <algorithm>

#include "jobs/report/report.h"
#include "jobs/settings/kinds.h"

#define FIELD(member) ([](Job& job) -> auto& { return job.member; })

namespace quiltsim {
namespace {

using namespace kinds;
using Rows = std::vector<Setting>;

/// Slurm's default MaxArraySize allows task numbers up to this.
constexpr int64_t kMostJobs = 1000;

template <typename Value>
void bind_once(std::map<std::string, Value>& bindings, Text name, Value value) {
  require(bindings.emplace(name, std::move(value)).second, "'{}' is given twice", name);
}

Rows input_settings() {
  const auto add_input = [](Job& job, Text text) {
    const auto [name, file] = parse_assignment(text);
    bind_once<std::filesystem::path>(job.inputs.files, name, file);
  };
  return {{"input", ValueType::ReadPath, "NAME=FILE", "", "One input, as .npy or ONNX .pb",
           add_input, Arity::Map},
          read_path("inputs", "DIR", "A folder of input_K.pb or NAME.npy", FIELD(inputs.folder))};
}

Rows generation_settings() {
  using enum DType;
  constexpr int64_t kMostTokens = int64_t{1} << 24, kLargestBatch = 1 << 16;
  return {
      read_path("prompt", "FILE.npy", "Token ids, [batch, tokens]. Values are then computed",
                FIELD(inputs.files[std::string(kPromptInput)])),
      integer("batch", 1, kLargestBatch, "1", "Prompts, for timing alone", FIELD(generation.batch)),
      integer("prompt-tokens", 1, kMostTokens, "128", "In each prompt, for timing alone",
              FIELD(generation.prompt_tokens)),
      integer("new-tokens", 1, kMostTokens, "32", "Tokens to choose greedily for each prompt",
              FIELD(generation.new_tokens)),
      type_choice("cache", {F32, F16, BF16, E4M3, E5M2, I8, Bfp8, Bfp4}, "that of the activations",
                  "How keys and values are stored", FIELD(generation.cache))};
}

Rows loss_settings() {
  const auto set_loss = [](Job& job, Text word) {
    constexpr std::string_view kPrefix = "output:";
    const bool named = word.starts_with(kPrefix);
    if (named) job.training.loss_output = word.substr(kPrefix.size());
    job.training.loss = static_cast<LossKind>(parse_choice(
        named ? "output:NAME" : word, {"cross-entropy", "mse", "output:NAME", "external"}));
  };
  const auto set_scale = [](Job& job, Text word) {
    job.training.dynamic_loss_scale = word == "dynamic";
    if (word != "dynamic") job.training.loss_scale = parse_quantity(word, Dimension::Count);
  };
  return {
      {"loss", ValueType::Text, "KIND", "cross-entropy",
       "cross-entropy, mse, output:NAME or external", set_loss},
      read_path("labels", "FILE", "Classes, or the targets of mse", FIELD(labels.file)),
      {"loss-scale", ValueType::Mixed, "X|dynamic", "dynamic in fp16", "Multiply the loss",
       set_scale},
      list("train", "PATTERN", "Train these initializers too", FIELD(training.train)),
      list("freeze", "PATTERN", "Leave these unchanged", FIELD(training.freeze)),
      flag("gradients", "Add each parameter's NAME.grad to the results", FIELD(training.gradients)),
      flag("input-gradients", "Add each float input's", FIELD(training.input_gradients)),
      choice<PoolTies>("pool-ties", {"first", "share"}, {PoolTies::First, PoolTies::Share}, "first",
                       "Which equal maxima take a pool's gradient", FIELD(training.pool_ties))};
}

Rows optimiser_settings() {
  using enum OptimizerKind;
  return {choice<OptimizerKind>("optimizer", {"sgd", "adam", "adamw"}, {Sgd, Adam, AdamW}, "sgd",
                                "As torch.optim", FIELD(training.optimizer.kind)),
          integer("steps", 1, kMostSteps, "1", "Steps take the input's batches in turn",
                  FIELD(training.steps)),
          number("lr", "0.001", "The learning rate", FIELD(training.optimizer.learning_rate)),
          number("momentum", "0", "For sgd", FIELD(training.optimizer.momentum)),
          number("weight-decay", "0.01 for adamw, otherwise 0", "As torch.optim",
                 FIELD(training.optimizer.weight_decay)),
          number("beta1", "0.9", "For Adam", FIELD(training.optimizer.beta1)),
          number("beta2", "0.999", "For Adam", FIELD(training.optimizer.beta2)),
          number("eps", "1e-8", "For Adam", FIELD(training.optimizer.epsilon)),
          on_off("master-weights", "on", "Update fp32 copies of fp16 weights",
                 FIELD(training.optimizer.master_weights))};
}

Rows recompute_settings() {
  using enum RecomputeMode;
  return {choice<RecomputeMode>(
              "recompute", {"none", "norm-only", "standard", "all", "pipeline", "auto"},
              {None, NormOnly, Standard, All, Pipeline, Auto}, "auto",
              "With auto, only what the budget needs is recomputed", FIELD(recompute.mode)),
          list("checkpoint", "TENSOR", "Keep this tensor", FIELD(recompute.checkpoints))};
}

Rows result_settings() {
  const auto set_tolerance = [](Job& job, Text text) {
    job.reporting.tolerance = parse_quantity(text, Dimension::Count);
    require(job.reporting.tolerance >= 0, "{} is negative", text);
  };
  const auto set_baseline = [](Job& job, Text file) {
    job.reporting.baseline_file = file;
    job.reporting.baseline = read_baseline(file);
  };
  return {
      folder("outputs", "Write each result as .npy", FIELD(reporting.paths.outputs)),
      read_path("expect", "DIR", "Compare results with output_K.pb or .npy files",
                FIELD(reporting.expect)),
      {"tolerance", ValueType::Number, "SHARE", "1e-4; 0.02 in fp16, 0.1 in bf16",
       "For --expect: of each expected value, plus their RMS", set_tolerance},
      output("save-plans", "FILE", "Write every step's plan as YAML", FIELD(reporting.paths.plans)),
      output("csv", "FILE", "Write the per-op table", FIELD(reporting.paths.csv)),
      {"compare", ValueType::ReadPath, "FILE.json", "",
       "In the report, compare with an earlier run's --json", set_baseline},
      {"trace-tiles", ValueType::Mixed, "LIST", "",
       "Add these tiles to the trace, such as 0,7,100-103",
       [](Job& job, Text tiles) { job.simulate.traced_tiles = parse_tiles(tiles); }}};
}

Setting main_output(Text placeholder, Text help) {
  return with_letter('o', output("output", placeholder, help, FIELD(reporting.output)));
}

Rows sweep_settings() {
  return {
      with_letter('o', folder("output", "For results. Points that it holds are not run again",
                              FIELD(reporting.output))),
      with_letter('j', integer("jobs", 1, kMostJobs, "all cores; on Slurm, 64 tasks",
                               "Points at a time", FIELD(sweep.jobs))),
      flag("slurm", "Run as a Slurm job array, and wait for it", FIELD(sweep.on_slurm)),
      list("sbatch", "OPTION", "Pass one on, as in --sbatch=--time=30",
           FIELD(sweep.sbatch_options)),
      {"part", ValueType::Text, "K/N", "", "Run only this share of the points, and write no tables",
       [](Job& job, Text text) { job.sweep.part = parse_part(text); }},
      flag("one-stage", "With --part and screen: only plan, or only simulate once all is planned",
           FIELD(sweep.one_stage))};
}

Rows calibration_settings() {
  Setting fit = list("fit", "KEY", "A key to fit", FIELD(calibration.keys));
  fit.fallback = "overheads, latencies, the host";
  return {main_output("FILE", "The cost file, or with --measured the machine file"),
          integer("programs", 8, 10'000, "up to 256", "Sample programs to simulate",
                  FIELD(calibration.programs)),
          read_path("measured", "FILE.csv", "Fit machine keys to these timings",
                    FIELD(calibration.measured)),
          fit};
}

Setting decimal_mark() {
  return choice<char>("decimal", {"point", "comma"}, {'.', ','}, "",
                      "A CSV file's decimal mark, if its numbers leave that open",
                      FIELD(decimal_mark));
}

Rows machine_settings() {
  const auto set_machine = [](Job& job, Text name) {
    job.machine = name;
    job.loaded_machine.reset();
  };
  return {{"machine", ValueType::Machine, "NAME|FILE", "mk2",
           "mk2, mk1, bow, c600, wormhole, blackhole, or a YAML file", set_machine},
          {"set", ValueType::Mixed, "KEY=VALUE", "", "Override one machine key",
           [](Job& job, Text assignment) { job.overrides.push_back(assignment); }, Arity::Map},
          outside_studies(integer("threads", 1, 4096, "all", "Threads of this computer to use",
                                  FIELD(threads)))};
}

Rows compiler_settings() {
  using enum DType;
  const auto add_dim = [](Job& job, Text text) {
    const auto [name, size] = parse_assignment(text);
    bind_once(job.dims, name, parse_integer(size, 0, kMaxElements));
  };
  const auto add_batch_axis = [](Job& job, Text text) {
    const auto [name, word] = parse_assignment(text);
    std::optional<int64_t> axis;
    if (word != "none") axis = parse_integer(word, 0, kMaxRank - 1);
    bind_once(job.batch_axes, name, axis);
  };
  const auto set_costs = [](Job& job, Text file) {
    job.setting_files.emplace_back(file);
    job.compile.costs = job.cost_file.emplace(read_costs(file)).costs;
  };
  const auto set_plans = [](Job& job, Text file) {
    job.setting_files.emplace_back(file);
    job.compile.pins = read_plans(file);
  };
  const auto set_budget = [](Job& job, Text text) {
    const double bytes = parse_quantity(text, Dimension::Size);
    require(bytes >= 1 && bytes <= kMaxElements, "{} is not a size of SRAM", text);
    job.compile.memory_budget = static_cast<Bytes>(bytes);
  };
  return {
      {"dim", ValueType::Integer, "NAME=N", "", "Bind a symbolic dimension", add_dim, Arity::Map, 0,
       "dims"},
      {"batch-axis", ValueType::Mixed, "NAME=AXIS", "",
       "An input's or output's batch axis, or none", add_batch_axis, Arity::Map},
      list("until", "TENSOR", "Cut the model there, and make that tensor an output", FIELD(until)),
      type_choice("precision", {F32, F16, BF16, E4M3, E5M2, I8, Bfp8, Bfp4}, "the model's own",
                  "The chip's float type; below 16 bits, that of products' operands",
                  FIELD(types.precision)),
      type_choice("weights", {F32, F16, BF16, E4M3, E5M2, I8, Bfp8, Bfp4, I4, E2M1},
                  "as --precision", "How the weights of products and lookups are stored",
                  FIELD(types.weights)),
      list("keep", "PATTERN", "Nodes that stay in 16 bits or more", FIELD(types.keep)),
      type_choice("partials", {F32, F16}, "fp32, or a narrow mode's own",
                  "The type of the sums of products that give fp16", FIELD(compile.partials)),
      on_off("inplace", "on", "Let ops overwrite inputs", FIELD(compile.inplace)),
      on_off("fuse", "on", "Let nodes, and a product and its bias, share steps",
             FIELD(compile.fuse)),
      on_off("merge-exchanges", "on", "Share syncs between transfers",
             FIELD(compile.merge_exchanges)),
      on_off("whole-graph", "on", "Choose plans by their neighbours too",
             FIELD(compile.whole_graph)),
      choice<bool>("pool-planner", {"graph", "baseline"}, {false, true}, "graph",
                   "What plans pools", FIELD(compile.baseline_pools)),
      {"costs", ValueType::ReadPath, "FILE", "", "Plan with the coefficients that calibrate wrote",
       set_costs},
      {"plans", ValueType::ReadPath, "FILE", "", "Follow the plans in a YAML file", set_plans},
      {"memory-budget", ValueType::Mixed, "BYTES", "all of SRAM", "For each tile", set_budget}};
}

Rows scaling_settings() {
  const auto set_phases = [](Job& job, Text text) {
    job.compile.scale.phases = text == "auto" ? kAutoPhases : parse_integer(text, 1, kMaxElements);
  };
  const auto add_place = [](Job& job, Text text) {
    const auto [pattern, word] = parse_assignment(text);
    job.compile.scale.places.push_back(
        {pattern, static_cast<Place>(parse_choice(word, {"host", "sram", "remote"}))});
  };
  return {{"place", ValueType::Text, "PATTERN=WHERE", "",
           "Where inputs, outputs or weights live: host, sram or remote", add_place, Arity::Map},
          {"phases", ValueType::Mixed, "N|auto", "",
           "Stream the weights from remote memory in N phases", set_phases},
          integer("micro-batches", 1, kMostMicroBatches, "1",
                  "Batches that each replica runs in a step", FIELD(compile.scale.micro_batches)),
          integer("pipeline-stages", 1, kMostMicroBatches, "1",
                  "Chips that the model is cut across", FIELD(compile.scale.stages)),
          integer("replicas", 1, kMostMicroBatches, "1",
                  "Copies of the model, each on its own chips", FIELD(compile.scale.replicas)),
          on_off("overlap", "where it gains, with phases, micro-batches or stages",
                 "Transfer while computing", FIELD(compile.scale.overlap)),
          choice<UpdateSchedule>("update-schedule", {"overlap", "memory"},
                                 {UpdateSchedule::Overlap, UpdateSchedule::SaveMemory}, "overlap",
                                 "For a weight update in phases", FIELD(compile.scale.update))};
}

Setting fidelity() {
  const auto set_fidelity = [](Job& job, Text word) {
    job.simulate.fidelity = static_cast<Fidelity>(parse_choice(word, {"fast", "cycle"}));
    job.simulate.bank_conflicts = job.simulate.fidelity == Fidelity::Cycle;
  };
  return {"fidelity", ValueType::Choice, "fast|cycle", "fast", "The timing model", set_fidelity};
}

Rows simulator_settings() {
  return {
      flag("check-memory", "Fail on reads of unwritten SRAM, overlapping writes and missing waits",
           FIELD(simulate.check_memory)),
      outside_studies(flag("plan-only",
                           "Give the planner's estimate and the memory, without simulating",
                           FIELD(plan_only)))};
}

Setting dump_after() {
  const auto add_pass = [](Job& job, Text pass) {
    const std::vector<std::string_view> names = pass_names();
    parse_choice(pass, {names.begin(), names.end()});
    job.dumped_passes.insert(pass);
  };
  return {"dump-after",
          ValueType::Text,
          "PASS",
          "",
          "Print the graph after this pass, on standard error",
          add_pass,
          Arity::List};
}

/// A language model is not cut, has no pools, and runs its one batch on one chip.
bool suits_generation(const Setting& setting) {
  if (setting.topic == Topic::Scaling) return setting.name == "place" || setting.name == "phases";
  return setting.name != "batch-axis" && setting.name != "until" && setting.name != "pool-planner";
}

Rows all_settings() {
  using enum Command;
  Rows table;
  const auto add = [&](Topic topic, const std::set<Command>& commands, Rows rows) {
    for (Setting& row : rows) {
      row.topic = topic;
      row.commands = commands;
      if (!suits_generation(row)) row.commands.erase(Generate);
      // A study decides for itself what is written and printed.
      row.in_studies &=
          topic != Topic::Results && topic != Topic::Debugging &&
          (commands.contains(Run) || commands.contains(Train) || commands.contains(Generate));
      table.push_back(std::move(row));
    }
  };
  add(Topic::Inputs, {Run, Train, Compile}, input_settings());
  add(Topic::Inputs, {Run},
      {outside_studies(
          read_path("labels", "FILE", "For a stored training program", FIELD(labels.file)))});
  add(Topic::Inputs, {Calibrate, Traffic}, {decimal_mark()});
  add(Topic::Generation, {Generate}, generation_settings());
  add(Topic::Loss, {Train}, loss_settings());
  add(Topic::Optimiser, {Train}, optimiser_settings());
  add(Topic::Recomputation, {Train}, recompute_settings());
  add(Topic::Results, {Run, Train, Generate, Traffic, Estimates, Regret, Stepped, Silicon},
      {output("json", "FILE", "Write all figures", FIELD(reporting.paths.json))});
  add(Topic::Results, {Run, Train, Generate, Traffic},
      {output("report", "FILE.html", "Write a page of charts", FIELD(reporting.paths.report)),
       output("trace", "FILE", "Write a trace for Perfetto", FIELD(reporting.paths.trace))});
  add(Topic::Results, {Run, Train, Generate}, result_settings());
  add(Topic::Results, {Run},
      {flag("errors", "Give each node's error against an fp32 run", FIELD(reporting.errors))});
  add(Topic::Results, {Train},
      {output("save-model", "FILE.onnx", "Write the model with its trained weights",
              FIELD(reporting.trained_model))});
  add(Topic::Results, {Train, Compile},
      {main_output("PROGRAM", "Write the program, for run and inspect")});
  add(Topic::Results, {Calibrate},
      {output("report", "FILE.html", "Write a page of fitted against measured",
              FIELD(reporting.paths.report))});
  add(Topic::Sweep, {Sweep}, sweep_settings());
  add(Topic::Calibration, {Calibrate}, calibration_settings());
  add(Topic::Validation, {Regret},
      {integer("costliest", 1, kMaxElements, "20", "Try the runners-up of this many steps",
               FIELD(costliest_steps))});
  add(Topic::Validation, {Silicon},
      {read_path("resnet50", "MODEL.onnx", "Compare its throughput too", FIELD(model))});
  add(Topic::Machine,
      {Run, Train, Generate, Compile, Calibrate, Traffic, Estimates, Regret, Stepped},
      machine_settings());
  add(Topic::Compiler, {Run, Train, Generate, Compile, Estimates, Regret, Stepped},
      compiler_settings());
  add(Topic::Scaling, {Run, Train, Generate, Compile}, scaling_settings());
  add(Topic::Simulator, {Run, Train, Generate, Traffic}, {fidelity()});
  add(Topic::Simulator, {Run, Train, Generate}, simulator_settings());
  add(Topic::Debugging, {Run, Train, Generate, Compile}, {dump_after()});
  return table;
}

}  // namespace

const std::vector<Setting>& setting_table() {
  static const std::vector<Setting> table = all_settings();
  return table;
}

}  // namespace quiltsim
