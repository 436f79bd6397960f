#include "jobs/job_files.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "compiler/decoders/decoder.h"
#include "target/machine_file.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> tensor_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const fs::path extension = entry.path().extension();
    if (extension == ".npy" || extension == ".pb") files.push_back(entry.path());
  }
  return files;
}

std::string base_of(const fs::path& machine) {
  try {
    std::error_code error;
    if (!fs::is_regular_file(machine, error)) return "";
    return YAML::LoadFile(machine)["base"].as<std::string>("");
  } catch (const YAML::Exception&) {
    return "";
  }
}

std::optional<OnnxModel> try_open(const fs::path& model) {
  try {
    std::error_code error;
    if (fs::is_regular_file(model, error)) return OnnxModel(model);
  } catch (const InputError&) {
    // A stored program, or a broken model.
  }
  return std::nullopt;
}

void note_model(FileGuard& guard, const fs::path& path, const std::optional<OnnxModel>& model) {
  guard.reads(path, "the model");
  if (std::error_code error; fs::is_directory(path, error)) {
    guard.reads(path / "config.json", "the model");
    for (const fs::path& file : weight_files(path)) guard.reads(file, "the model's weights");
  }
  if (!model) return;
  for (const fs::path& file : model->data_files()) guard.reads(file, "the model's weights");
}

}  // namespace

void note_model(FileGuard& guard, const fs::path& model) {
  note_model(guard, model, try_open(model));
}

void note_machine(FileGuard& guard, const std::string& name_or_path) {
  constexpr int kMostBases = 64;  // They may form a cycle.
  fs::path folder;
  std::string name = name_or_path;
  for (int depth = 0; depth < kMostBases && !name.empty() && !bundled_machines().contains(name);
       ++depth) {
    const fs::path file = folder / name;
    guard.reads(file, "the machine file");
    name = base_of(file);
    folder = file.parent_path();
  }
}

void note_tensors(FileGuard& guard, const fs::path& path, const std::string& what) {
  guard.reads(path, what);
  for (const fs::path& file : tensor_files(path)) guard.reads(file, what);
}

void note_inputs(FileGuard& guard, const Job& job) {
  const std::optional<OnnxModel> model = job.onnx ? job.onnx : try_open(job.model);
  note_model(guard, job.onnx ? fs::path() : job.model, model);
  note_machine(guard, job.machine);
  guard.reads(job.labels.file, "the labels");
  note_tensors(guard, job.reporting.expect, "an expected result");
  guard.reads(job.reporting.baseline_file, "the run to compare with");
  guard.reads(job.calibration.measured, "the timings");
  for (const fs::path& file : job.setting_files) guard.reads(file, "a file of costs or plans");
  for (const auto& [name, file] : job.inputs.files) guard.reads(file, "an input");
  guard.reads(job.inputs.folder, "the inputs");
  for (const fs::path& file : tensor_files(job.inputs.folder)) {
    // An earlier run may have left its results beside the inputs.
    const std::string stem = file.stem();
    if (!stem.starts_with("output_") ||
        (model && std::ranges::count(model->inputs(), stem, &ModelInput::name) > 0)) {
      guard.reads(file, "an input");
    }
  }
}

FileGuard outputs_of(const Job& job) {
  FileGuard guard;
  const Reporting& reporting = job.reporting;
  const ResultPaths& paths = reporting.paths;
  guard.writes(paths.json, "--json");
  guard.writes(paths.csv, "--csv");
  guard.writes(paths.plans, "--save-plans");
  guard.writes(paths.report, "--report");
  guard.writes(paths.trace, "--trace");
  guard.writes_folder(paths.outputs, "output_[0-9]*.npy", "--outputs");
  guard.writes(reporting.trained_model, "--save-model");
  guard.writes(reporting.output, "-o");
  if (const fs::path weights = reporting.trained_model.string() + ".data";
      !reporting.trained_model.empty() && fs::exists(weights)) {
    guard.writes(weights, "--save-model");
  }
  return guard;
}

void check_files(const Job& job) {
  FileGuard guard = outputs_of(job);
  if (!guard.writes_anything()) return;  // Finding the inputs means reading the model.
  note_inputs(guard, job);
  guard.check();
}

}  // namespace quiltsim
