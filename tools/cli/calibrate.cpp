#include <algorithm>
#include <iterator>
#include <ostream>
#include <sstream>

#include "compiler/plan/cost_file.h"
#include "target/atomic_file.h"
#include "target/machine_file.h"
#include "target/machine_keys.h"
#include "tools/calibrate/fit_costs.h"
#include "tools/calibrate/fit_machine.h"
#include "tools/calibrate/measurements.h"
#include "tools/cli/commands.h"

namespace quiltsim {
namespace {

using Text = const std::string&;

/// Fewer on a large machine, where each takes longer.
int64_t default_programs(const Machine& machine) {
  constexpr int64_t kTilesInAll = 400'000;
  return std::clamp<int64_t>(kTilesInAll / machine.tiles, 16, 256);
}

struct Calibration {
  std::filesystem::path output, measured;
  std::vector<std::string> keys;
  std::optional<char> decimal_mark;
  std::optional<int64_t> programs;
};

OptionGroup calibration_options(Calibration& settings) {
  return {
      "Calibration",
      {output_option("output,o", "FILE", "The cost file, or with --measured the machine file",
                     settings.output),
       {"programs", "N", "Sample programs to simulate (default: up to 256)",
        [&](Text text) { settings.programs = parse_integer(text, 8, 10'000); }},
       path_option("measured", "FILE.csv", "Fit machine keys to these timings", settings.measured),
       {"fit", "KEY", "A key to fit; repeatable (default: overheads, latencies, the host)",
        [&](Text key) { settings.keys.push_back(key); }, true},
       {"decimal", "point|comma", "The CSV's decimal mark, if its numbers leave that open",
        [&](Text word) { settings.decimal_mark = ".,"[parse_choice(word, {"point", "comma"})]; }}}};
}

Probe model_probe(const std::filesystem::path& model, Text options, const Machine& machine) {
  Job job{.model = model};
  for (const MachineSetting& setting : settings_of(machine)) {
    job.overrides.push_back(setting.key + '=' + value_text(setting));
  }
  std::istringstream words(options);
  require(parse_arguments({"", nullptr, {compiler_options(job)}},
                          Arguments(std::istream_iterator<std::string>(words), {})),
          "--help is no option for a row");
  Program program = prepare(job).results.program;
  require_fit(program, job.compile);
  return {std::move(program)};
}

Probe probe_of(const Measurement& row, const std::filesystem::path& folder,
               const Machine& machine) {
  try {
    if (!is_benchmark(row.subject) && std::filesystem::exists(folder / row.subject)) {
      require(!row.size, "a model takes no size; put --dim in its options");
      return model_probe(folder / row.subject, row.options, machine);
    }
    Probe probe = benchmark(row.subject, row.size.value_or(1), machine);
    require(row.options.empty(), "a benchmark takes no options");
    require(row.size || row.subject == "sync", "the benchmark {} needs a size", row.subject);
    return probe;
  } catch (const InputError& error) {
    refuse("{}: {}", row.place, error.what());
  } catch (const DoesNotFit& error) {
    throw DoesNotFit(fmt::format("{}: {}", row.place, error.what()));
  }
}

/// Rows that time the same thing share one simulation.
std::vector<Observation> observations_of(const Calibration& settings) {
  std::vector<Observation> observations;
  std::map<std::tuple<std::string, std::optional<int64_t>, std::string>, size_t> places;
  for (const Measurement& row : read_measurements(settings.measured, settings.decimal_mark)) {
    const auto [place, is_new] =
        places.try_emplace({row.subject, row.size, row.options}, observations.size());
    if (is_new) {
      observations.push_back({std::bind_front(probe_of, row, settings.measured.parent_path())});
    }
    Observation& observation = observations[place->second];
    (row.in_seconds ? observation.seconds : observation.cycles).push_back(row.value);
  }
  return observations;
}

FileGuard guard_of(const Job& job, const Calibration& settings) {
  FileGuard guard = guard_of(job);
  guard.reads(settings.measured, "the timings");
  guard.writes(settings.output, "-o");
  if (settings.measured.empty()) return guard;
  std::set<std::string> models;
  for (const Measurement& row : read_measurements(settings.measured, settings.decimal_mark)) {
    if (!is_benchmark(row.subject) && models.insert(row.subject).second)
      note_model(guard, settings.measured.parent_path() / row.subject);
  }
  return guard;
}

}  // namespace

ExitStatus calibrate_command(const Arguments& arguments) {
  Job job;
  Calibration settings;
  const Usage usage = {
      "calibrate -o FILE", nullptr, {calibration_options(settings), machine_options(job)}};
  if (!parse_arguments(usage, arguments)) return ExitStatus::Done;
  require(!settings.output.empty(), "calibrate needs -o FILE");
  const FileGuard guard = guard_of(job, settings);
  guard.check();
  const Machine machine = machine_of(job);
  AtomicFile output(settings.output);
  std::string text;
  if (settings.measured.empty()) {
    require(settings.keys.empty() && !settings.decimal_mark, "--fit and --decimal need --measured");
    const CostSamples samples =
        sample_costs(machine, settings.programs.value_or(default_programs(machine)));
    const CostFit fit = fit_costs(samples.fitted);
    output.write(costs_to_yaml(fit.costs, machine));
    text = describe(fit, samples);
  } else {
    require(!settings.programs, "--programs does not go with --measured");
    const MachineFit fit = fit_machine(machine, settings.keys, observations_of(settings));
    output.write(to_yaml(fit.machine));
    text = describe(fit);
  }
  output.commit();
  summary_stream(guard) << text;
  return ExitStatus::Done;
}

}  // namespace quiltsim
