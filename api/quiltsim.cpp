#include "quiltsim/quiltsim.h"

#include "jobs/calibrate/calibrate.h"
#include "jobs/compile.h"
#include "jobs/failure.h"
#include "jobs/generate.h"
#include "jobs/settings/words.h"
#include "jobs/sweep/sweep.h"
#include "jobs/traffic/traffic.h"
#include "jobs/train.h"
#include "jobs/validate/validate.h"

namespace quiltsim::api {
namespace {

/// The errors that the rest of quiltsim throws are declared in headers that are not installed.
template <typename Work>
auto with_public_errors(Work work) {
  try {
    return work();
  } catch (const std::exception& error) {
    const auto [kind, message] = failure_of(error);
    if (kind == Failure::Kind::BadInput) throw InputError(message);
    if (kind == Failure::Kind::DoesNotFit) throw DoesNotFit(message);
    throw;
  }
}

quiltsim::Tensor imported(const std::string& name, const Tensor& tensor) {
  require(element_count(tensor.shape) == std::ssize(tensor.values),
          "input '{}' has shape {}, but {} values", name, to_string(tensor.shape),
          tensor.values.size());
  return quiltsim::Tensor::of_reals(DType::F64, tensor.shape, tensor.values);
}

void add_inputs(const Tensors& inputs, Job& job) {
  for (const auto& [name, tensor] : inputs) job.inputs.tensors[name] = imported(name, tensor);
}

Job job_of(Command command, const Model& model, const Settings& settings,
           const Tensors& inputs = {}) {
  Job job{.model = model.path};
  if (!model.bytes.empty()) {
    if (job.model.empty()) job.model = "model";
    job.onnx.emplace(job.model, model.bytes);
  }
  apply_keywords(settings_for(command), settings, job);
  add_inputs(inputs, job);
  return job;
}

Result exported(const RunResult& run) {
  const Results& results = run.results;
  Result result = {.estimated_cycles = results.program.estimated_cycles,
                   .peak_tile_bytes = fullest_memory(results.program).peak(),
                   .summary = describe(run),
                   .json = to_json(results, false),
                   .matches = !run.comparison || run.comparison->matches};
  if (results.timing) {
    result.cycles = results.timing->cycles;
    result.seconds = seconds(results);
    result.utilisation = utilisation(results);
  }
  for (const auto& [name, value] : results.tensors) {
    result.outputs[name] = {value.shape, value.reals()};
  }
  for (const auto& [name, value] : run.weights) result.weights[name] = {value.shape, value.reals()};
  return result;
}

}  // namespace

struct Program::State {
  Executable executable;
  const OffChipModels* models = nullptr;
};

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}

Program::Program(const std::filesystem::path& path, const std::vector<std::string>& options) {
  with_public_errors([&] {
    Job job{.model = path};
    SettingList settings = settings_for(Command::Run);
    std::erase_if(settings, [](const Setting* each) { return each->topic == Topic::Results; });
    require(apply_words(settings, options, job) == Asked::ForWork,
            "--help is for the command line");
    require(!job.plan_only, "--plan-only is for the command line");
    state_ = std::make_unique<State>(State{Executable(job)});
  });
}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

Result Program::simulate(const Tensors& inputs) {
  return with_public_errors([&] {
    Job job = state_->executable.job();
    job.inputs.tensors = state_->executable.inputs();
    job.simulate.values = !inputs.empty();
    job.simulate.models = state_->models;
    add_inputs(inputs, job);
    return exported(quiltsim::run(job));
  });
}

void Program::attach(const OffChipModels* models) { state_->models = models; }

void Program::save(const std::filesystem::path& path) const {
  with_public_errors([&] { state_->executable.save(path); });
}

Result run(const Model& model, const Settings& settings, const Tensors& inputs) {
  return with_public_errors(
      [&] { return exported(quiltsim::run(job_of(Command::Run, model, settings, inputs))); });
}

Program compile(const Model& model, const Settings& settings) {
  return Program(with_public_errors([&] {
    return std::make_unique<Program::State>(
        Program::State{quiltsim::compile(job_of(Command::Compile, model, settings))});
  }));
}

Result train(const Model& model, const Settings& settings, const Tensors& inputs,
             const Tensor& labels) {
  return with_public_errors([&] {
    Job job = job_of(Command::Train, model, settings, inputs);
    if (!labels.values.empty()) job.labels.tensor = imported("labels", labels);
    return exported(quiltsim::train(job));
  });
}

Result generate(const Model& model, const Settings& settings, const Tensor& prompt) {
  return with_public_errors([&] {
    Job job = job_of(Command::Generate, model, settings);
    if (!prompt.values.empty()) add_inputs({{std::string(kPromptInput), prompt}}, job);
    return exported(quiltsim::generate(job));
  });
}

std::vector<Row> sweep(const std::filesystem::path& study, const std::filesystem::path& folder,
                       const Settings& settings) {
  return with_public_errors([&] {
    Job job = job_of(Command::Sweep, {}, settings);
    job.sweep.study = study;
    job.reporting.output = folder;
    const SweepTable table = quiltsim::sweep(job).tables.points;
    std::vector<Row> rows;
    for (const auto& cells : table.cells()) {
      Row& row = rows.emplace_back();
      for (size_t k = 0; k < cells.size(); ++k) row[table.columns()[k]] = cells[k];
    }
    return rows;
  });
}

Calibration calibrate(const Settings& settings) {
  return with_public_errors([&] {
    const auto [machine, file, summary, page] =
        quiltsim::calibrate(job_of(Command::Calibrate, {}, settings));
    return Calibration{file, summary};
  });
}

Traffic traffic(const std::filesystem::path& file, const Settings& settings,
                const OffChipModels* models) {
  return with_public_errors([&] {
    Job job = job_of(Command::Traffic, {file}, settings);
    job.simulate.models = models;
    auto [cycles, json, summary] = quiltsim::traffic(job);
    return Traffic{cycles, std::move(json), std::move(summary)};
  });
}

Validation validate(const std::string& link, const Model& model, const Settings& settings) {
  return with_public_errors([&] {
    const Command command = link_named(link);
    const auto found = quiltsim::validate(command, job_of(command, model, settings));
    return Validation{to_json(found), describe(found)};
  });
}

}  // namespace quiltsim::api
