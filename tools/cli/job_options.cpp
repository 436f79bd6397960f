#include "tools/cli/job_options.h"

#include <tbb/global_control.h>

#include <iostream>
#include <sstream>

#include "target/quantity.h"
#include "tools/report/report.h"

namespace quiltsim {
namespace {

using Text = const std::string&;

DType parse_float_type(Text word) {
  return parse_choice(word, {"fp32", "fp16"}) == 0 ? DType::F32 : DType::F16;
}

void limit_threads(Text count) {
  static std::optional<tbb::global_control> limit;
  limit.emplace(tbb::global_control::max_allowed_parallelism, parse_integer(count, 1, 4096));
}

template <typename Value>
void bind_once(std::map<std::string, Value>& bindings, Text name, Value value) {
  require(bindings.emplace(name, std::move(value)).second, "'{}' is given twice", name);
}

/// Reads a list such as 0,7,100-103.
std::set<int64_t> parse_tiles(Text list) {
  constexpr size_t kMostTracedTiles = 256;
  std::set<int64_t> tiles;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t dash = item.find('-', 1);
    const int64_t first = parse_integer(item.substr(0, dash), 0, kMaxElements);
    const int64_t last =
        dash == item.npos ? first : parse_integer(item.substr(dash + 1), first, kMaxElements);
    for (int64_t tile = first; tile <= last; ++tile) {
      tiles.insert(tile);
      require(tiles.size() <= kMostTracedTiles, "the limit is {} tiles", kMostTracedTiles);
    }
  }
  return tiles;
}

/// Notes each use of an option, since a stored program has no use for it.
OptionGroup for_models_only(Job& job, OptionGroup group) {
  for (Option& option : group.options) {
    option.take = [&job, name = option.name, take = option.take](Text value) {
      job.compiler_settings.push_back("--" + name);
      take(value);
    };
  }
  return group;
}

}  // namespace

OptionGroup machine_options(Job& job) {
  return {"Machine",
          {{"machine", "NAME|FILE", "mk2 (default), mk1, bow, c600, or a YAML file",
            [&](Text name) { job.machine = name; }},
           {"set", "KEY=VALUE", "Override one machine key; repeatable",
            [&](Text setting) { job.overrides.push_back(setting); }, true},
           {"threads", "N", "Threads of this computer to use (default: all)", limit_threads}}};
}

OptionGroup input_options(Job& job) {
  const auto add_input = [&](Text text) {
    const auto [name, file] = parse_assignment(text);
    bind_once<std::filesystem::path>(job.inputs.files, name, file);
  };
  return {"Inputs",
          {{"input", "NAME=FILE", "One input, as .npy or ONNX .pb; repeatable", add_input, true},
           path_option("inputs", "DIR", "A folder of input_K.pb or NAME.npy", job.inputs.folder)}};
}

OptionGroup compiler_options(Job& job) {
  const auto add_dim = [&](Text text) {
    const auto [name, size] = parse_assignment(text);
    bind_once(job.dims, name, parse_integer(size, 0, kMaxElements));
  };
  const auto add_batch_axis = [&](Text text) {
    const auto [name, word] = parse_assignment(text);
    std::optional<int64_t> axis;
    if (word != "none") axis = parse_integer(word, 0, kMaxRank - 1);
    bind_once(job.batch_axes, name, axis);
  };
  const auto set_budget = [&](Text text) {
    const double bytes = parse_quantity(text, Dimension::Size);
    require(bytes >= 1 && bytes <= kMaxElements, "{} is not a size of SRAM", text);
    job.compile.memory_budget = static_cast<Bytes>(bytes);
  };
  return for_models_only(
      job,
      {"Compiler",
       {{"dim", "NAME=N", "Bind a symbolic dimension; repeatable", add_dim, true},
        {"batch-axis", "NAME=AXIS", "An input's or output's batch axis, or none; repeatable",
         add_batch_axis, true},
        {"precision", "fp32|fp16", "The chip's float type (default: the model's own)",
         [&](Text word) { job.precision = parse_float_type(word); }},
        {"partials", "fp32|fp16", "The type of fp16 products' sums (default: fp32)",
         [&](Text word) { job.compile.partials = parse_float_type(word); }},
        switch_option("inplace", "Let ops overwrite inputs (default: on)", job.compile.inplace),
        switch_option("merge-exchanges", "Share syncs between transfers (default: on)",
                      job.compile.merge_exchanges),
        switch_option("whole-graph", "Choose plans by their neighbours too (default: on)",
                      job.compile.whole_graph),
        {"pool-planner", "graph|baseline", "What plans pools (default: graph)",
         [&](Text word) {
           job.compile.baseline_pools = parse_choice(word, {"graph", "baseline"}) == 1;
         }},
        {"costs", "FILE", "Plan with the coefficients that calibrate wrote",
         [&](Text file) {
           job.setting_files.emplace_back(file);
           job.compile.costs = job.cost_file.emplace(read_costs(file)).costs;
         }},
        {"plans", "FILE", "Follow the plans in a YAML file",
         [&](Text file) {
           job.setting_files.emplace_back(file);
           job.compile.pins = read_plans(file);
         }},
        {"memory-budget", "BYTES", "For each tile (default: all of SRAM)", set_budget}}});
}

OptionGroup scaling_options(Job& job) {
  ScaleOptions& scale = job.compile.scale;
  const auto count = [](int64_t& value) {
    return [&value](Text text) { value = parse_integer(text, 1, kMostMicroBatches); };
  };
  const auto set_phases = [&](Text text) {
    scale.phases = text == "auto" ? kAutoPhases : parse_integer(text, 1, kMaxElements);
  };
  const auto set_update = [&](Text word) {
    scale.update = static_cast<UpdateSchedule>(parse_choice(word, {"overlap", "memory"}));
  };
  return for_models_only(
      job, {"Beyond one chip's SRAM",
            {{"phases", "N|auto", "Stream the weights from remote memory in N phases", set_phases},
             {"micro-batches", "N", "Batches that each replica runs in a step",
              count(scale.micro_batches)},
             {"pipeline-stages", "N", "Chips that the model is cut across", count(scale.stages)},
             {"replicas", "N", "Copies of the model, each on its own chips", count(scale.replicas)},
             {"overlap", "on|off",
              "Transfer while computing (default: where it gains, with the first three)",
              [&](Text word) { scale.overlap = parse_choice(word, {"on", "off"}) == 0; }},
             {"update-schedule", "overlap|memory",
              "For a weight update in phases (default: overlap)", set_update}}});
}

OptionGroup simulator_options(Job& job) {
  const auto set_fidelity = [&](Text word) {
    job.simulate.fidelity = static_cast<Fidelity>(parse_choice(word, {"fast", "cycle"}));
    job.simulate.bank_conflicts = job.simulate.fidelity == Fidelity::Cycle;
  };
  return {"Simulator",
          {{"fidelity", "fast|cycle", "The timing model (default: fast)", set_fidelity},

           {"check-memory", "", "Fail on reads of unwritten SRAM and on overlapping writes",
            [&](Text) { job.simulate.check_memory = true; }},
           {"plan-only", "", "Give the planner's estimate and the memory, without simulating",
            [&](Text) { job.plan_only = true; }}}};
}

OptionGroup result_options(Job& job, Reporting& reporting) {
  const auto needing_values = [&job](std::filesystem::path& folder) {
    return [&job, &folder](Text value) {
      folder = value;
      job.simulate.values = true;
    };
  };
  const auto needing_timeline = [&job](std::filesystem::path& file) {
    return [&job, &file](Text value) {
      file = value == "-" ? kStandardOutput : std::string_view(value);
      job.simulate.timeline = true;
    };
  };
  const auto set_tolerance = [&](Text text) {
    reporting.tolerance = parse_quantity(text, Dimension::Count);
    require(reporting.tolerance >= 0, "{} is negative", text);
  };
  return {
      "Results",
      {{"outputs", "DIR", "Write each result as .npy", needing_values(reporting.paths.outputs)},
       {"expect", "DIR", "Compare results with output_K.pb or .npy files",
        needing_values(reporting.expect)},
       {"tolerance", "SHARE",
        "For --expect: of each expected value, plus their RMS (default: 1e-4; 2e-2 in fp16)",
        set_tolerance},
       output_option("json", "FILE", "Write all figures", reporting.paths.json),
       output_option("save-plans", "FILE", "Write every step's plan as YAML",
                     reporting.paths.plans),
       output_option("csv", "FILE", "Write the per-op table", reporting.paths.csv),
       {"report", "FILE.html", "Write a page of charts", needing_timeline(reporting.paths.report)},
       {"compare", "FILE.json", "In the report, compare with an earlier run's --json",
        [&](Text file) {
          reporting.baseline_file = file;
          reporting.baseline = read_baseline(file);
        }},
       {"trace", "FILE", "Write a trace for Perfetto", needing_timeline(reporting.paths.trace)},
       {"trace-tiles", "LIST", "Add these tiles to the trace, such as 0,7,100-103",
        [&](Text list) { job.simulate.traced_tiles = parse_tiles(list); }}}};
}

void check_result_options(const Job& job, const Reporting& reporting) {
  const ResultPaths& paths = reporting.paths;
  require(!reporting.tolerance || !reporting.expect.empty(), "--tolerance needs --expect");
  require(reporting.baseline.empty() || !paths.report.empty(), "--compare needs --report");
  require(job.simulate.traced_tiles.empty() || !paths.trace.empty(), "--trace-tiles needs --trace");
  require(!job.plan_only || (paths.trace.empty() && reporting.baseline.empty()),
          "--trace and --compare need a simulation, which --plan-only leaves out");
}

FileGuard guard_of(const Job& job, const Reporting& reporting) {
  FileGuard guard = guard_of(job);
  note_tensors(guard, reporting.expect, "an expected result");
  guard.reads(reporting.baseline_file, "the run to compare with");
  const ResultPaths& paths = reporting.paths;
  guard.writes(paths.json, "--json");
  guard.writes(paths.csv, "--csv");
  guard.writes(paths.plans, "--save-plans");
  guard.writes(paths.report, "--report");
  guard.writes(paths.trace, "--trace");
  guard.writes_folder(paths.outputs, "output_[0-9]*.npy", "--outputs");
  return guard;
}

std::ostream& summary_stream(const FileGuard& guard) {
  return guard.writes_standard_output() ? std::cerr : std::cout;
}

}  // namespace quiltsim
