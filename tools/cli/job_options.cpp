#include "tools/cli/job_options.h"

#include <tbb/global_control.h>

#include "target/quantity.h"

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
  const auto set_budget = [&](Text text) {
    const double bytes = parse_quantity(text, Dimension::Size);
    require(bytes >= 1 && bytes <= kMaxElements, "{} is not a size of SRAM", text);
    job.compile.memory_budget = static_cast<Bytes>(bytes);
  };
  return for_models_only(
      job,
      {"Compiler",
       {{"dim", "NAME=N", "Bind a symbolic dimension; repeatable", add_dim, true},
        {"precision", "fp32|fp16", "The chip's float type (default: the model's own)",
         [&](Text word) { job.precision = parse_float_type(word); }},
        {"partials", "fp32|fp16", "The type of fp16 products' sums (default: fp32)",
         [&](Text word) { job.compile.partials = parse_float_type(word); }},
        switch_option("inplace", "Let ops overwrite inputs (default: on)", job.compile.inplace),
        switch_option("merge-exchanges", "Share syncs between transfers (default: on)",
                      job.compile.merge_exchanges),
        switch_option("whole-graph", "Choose plans by their neighbours too (default: on)",
                      job.compile.whole_graph),
        {"plans", "FILE", "Follow the plans in a YAML file",
         [&](Text file) { job.compile.pins = read_plans(file); }},
        {"memory-budget", "BYTES", "For each tile (default: all of SRAM)", set_budget}}});
}

OptionGroup simulator_options(Job& job) {
  const auto set_fidelity = [&](Text word) {
    job.simulate.fidelity = static_cast<Fidelity>(parse_choice(word, {"fast", "cycle"}));
  };
  return {"Simulator",
          {{"fidelity", "fast|cycle", "The timing model (default: fast)", set_fidelity},
           {"check-memory", "", "Fail on reads of unwritten SRAM and on overlapping writes",
            [&](Text) { job.simulate.check_memory = true; }}}};
}

OptionGroup result_options(Job& job, Reporting& reporting) {
  const auto needing_values = [&job](std::filesystem::path& folder) {
    return [&job, &folder](Text value) {
      folder = value;
      job.simulate.values = true;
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
        "For --expect: of the largest expected magnitude (default: 1e-4; 2e-2 in fp16)",
        set_tolerance},
       path_option("json", "FILE", "Write all figures", reporting.paths.json),
       path_option("save-plans", "FILE", "Write every step's plan as YAML", reporting.paths.plans),
       path_option("csv", "FILE", "Write the per-op table", reporting.paths.csv)}};
}

}  // namespace quiltsim
