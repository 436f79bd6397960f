#include "jobs/calibrate/calibrate.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "jobs/calibrate/fit_page.h"
#include "jobs/calibrate/measurements.h"
#include "jobs/job_files.h"
#include "jobs/prepare.h"
#include "jobs/settings/words.h"
#include "jobs/thread_limit.h"
#include "target/atomic_file.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

/// Fewer on a large machine, where each takes longer.
int64_t default_programs(const Machine& machine) {
  constexpr int64_t kTilesInAll = 400'000;
  return std::clamp<int64_t>(kTilesInAll / machine.tiles, 16, 256);
}

Probe model_probe(const std::filesystem::path& model, const std::string& options,
                  const Machine& machine) {
  Job job{.model = model, .loaded_machine = machine};
  SettingList settings = settings_for(Command::Compile);
  std::erase_if(settings, [](const Setting* each) { return each->topic != Topic::Compiler; });
  std::istringstream text(options);
  const Words words(std::istream_iterator<std::string>(text), {});
  require(apply_words(settings, words, job) == Asked::ForWork, "--help is no option for a row");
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
std::vector<Observation> observations_of(const Job& job) {
  const CalibrationSettings& settings = job.calibration;
  std::vector<Observation> observations;
  std::map<std::tuple<std::string, std::optional<int64_t>, std::string>, size_t> places;
  for (const Measurement& row : read_measurements(settings.measured, job.decimal_mark)) {
    const auto [place, is_new] =
        places.try_emplace({row.subject, row.size, row.options}, observations.size());
    if (is_new) {
      const std::string size = row.size ? fmt::format(" {}", *row.size) : "";
      observations.push_back({row.subject + size + (row.options.empty() ? "" : ' ' + row.options),
                              std::bind_front(probe_of, row, settings.measured.parent_path())});
    }
    Observation& observation = observations[place->second];
    (row.in_seconds ? observation.seconds : observation.cycles).push_back(row.value);
  }
  return observations;
}

void check_files_of_rows(const Job& job) {
  const CalibrationSettings& settings = job.calibration;
  FileGuard guard = outputs_of(job);
  std::set<std::string> models;
  for (const Measurement& row : read_measurements(settings.measured, job.decimal_mark)) {
    if (!is_benchmark(row.subject) && models.insert(row.subject).second)
      note_model(guard, settings.measured.parent_path() / row.subject);
  }
  guard.check();
}

Invocation invocation_for(const Job& job) {
  Invocation invocation = invocation_of(Command::Calibrate, job, machine_of(job));
  invocation.command += " --output=fitted.yaml";
  return invocation;
}

Calibration calibrate_costs(const Job& job) {
  const CalibrationSettings& settings = job.calibration;
  require(settings.keys.empty() && !job.decimal_mark, "--fit and --decimal need --measured");
  const Machine machine = machine_of(job);
  const CostSamples samples =
      sample_costs(machine, settings.programs.value_or(default_programs(machine)), job.progress);
  const CostFit fit = fit_costs(samples.fitted);
  return {std::nullopt, costs_to_yaml(fit.costs, machine), describe(fit, samples),
          to_html(fit, samples, invocation_for(job))};
}

Calibration calibrate_machine(const Job& job) {
  const CalibrationSettings& settings = job.calibration;
  require(!settings.programs, "--programs does not go with --measured");
  check_files_of_rows(job);
  const MachineFit fit =
      fit_machine(machine_of(job), settings.keys, observations_of(job), job.progress);
  return {fit.machine, to_yaml(fit.machine), describe(fit), to_html(fit, invocation_for(job))};
}

}  // namespace

Calibration calibrate(const Job& job) {
  check_files(job);
  const ThreadLimit limit(job.threads);
  Calibration calibration =
      job.calibration.measured.empty() ? calibrate_costs(job) : calibrate_machine(job);
  if (!job.reporting.output.empty()) write_file(job.reporting.output, calibration.file);
  if (const auto& page = job.reporting.paths.report; !page.empty())
    write_file(page, calibration.page);
  return calibration;
}

}  // namespace quiltsim
