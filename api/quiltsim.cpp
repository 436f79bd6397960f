#include "quiltsim/quiltsim.h"

#include <fmt/format.h>

#include <algorithm>

#include "target/program_file.h"
#include "tools/batches.h"
#include "tools/cli/commands.h"
#include "tools/labels.h"

namespace quiltsim::api {
namespace {

/// The errors that the rest of quiltsim throws are declared in headers that are not installed.
template <typename Work>
auto with_public_errors(Work work) {
  try {
    return work();
  } catch (const quiltsim::InputError& error) {
    throw InputError(error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError(error.what());
  } catch (const quiltsim::DoesNotFit& error) {
    throw DoesNotFit(error.what());
  }
}

bool takes(const quiltsim::Program& program, const std::string& name) {
  return std::ranges::count(program.input_names, name) > 0 ||
         std::ranges::any_of(program.streams, [&](const Stream& stream) {
           return stream.direction == Direction::Load && stream.name == name;
         });
}

NamedTensors imported(const Tensors& inputs, const quiltsim::Program& program) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : inputs) {
    require(takes(program, name), "the model has no input '{}'; it has {}", name,
            fmt::join(program.input_names, ", "));
    require(element_count(tensor.shape) == std::ssize(tensor.values),
            "input '{}' has shape {}, but {} values", name, to_string(tensor.shape),
            tensor.values.size());
    tensors[name] = quiltsim::Tensor::of_reals(DType::F64, tensor.shape, tensor.values);
  }
  return tensors;
}

Result exported(const Results& results) {
  Result result = {.cycles = results.timing->cycles,
                   .estimated_cycles = results.program.estimated_cycles,
                   .seconds = seconds(results),
                   .utilisation = utilisation(results),
                   .peak_tile_bytes = fullest_memory(results.program).peak(),
                   .summary = summary(results),
                   .json = to_json(results, false)};
  for (const auto& [name, value] : results.tensors) {
    result.outputs[name] = {value.shape, value.reals()};
  }
  return result;
}

}  // namespace

struct Program::State {
  Job job;
  PreparedJob prepared;
};

Program::Program(const std::filesystem::path& path, const std::vector<std::string>& options)
    : state_(std::make_unique<State>()) {
  with_public_errors([&] {
    Job& job = state_->job;
    job.model = path;
    Usage usage = run_usage(job, {});
    usage.operand = nullptr;
    require(parse_arguments(usage, options), "--help is for the command line");
    require(!job.plan_only, "--plan-only is for the command line");
    state_->prepared = prepare(job);
    const Results& results = state_->prepared.results;
    if (!results.stored) require_fit(results.program, job.compile);
  });
}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

Result Program::simulate(const Tensors& inputs) {
  return with_public_errors([&] {
    Job& job = state_->job;
    auto& [results, from_files] = state_->prepared;
    NamedTensors given = imported(inputs, results.program);
    given.insert(from_files.begin(), from_files.end());
    const auto& program = results.program;
    job.simulate.values = !inputs.empty();
    results.options.values = computes_values(job, given, program.fixed_inputs, program.input_names);
    if (results.options.values)
      add_labels(given, labels_name(program), program.training.classes, {});
    const StreamTensors streams =
        results.options.values ? bind_rows(results.program, given) : StreamTensors();
    quiltsim::simulate(job, streams, results);
    return exported(results);
  });
}

void Program::save(const std::filesystem::path& path) const {
  with_public_errors([&] {
    FileGuard guard = guard_of(state_->job);
    guard.writes(path, "the program");
    guard.check();
    write_program(state_->prepared.results.program, path);
  });
}

}  // namespace quiltsim::api
