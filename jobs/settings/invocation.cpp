#include "jobs/settings/invocation.h"

#include <algorithm>

#include "compiler/graph/shell_word.h"
#include "jobs/job.h"
#include "target/machine_file.h"
#include "target/machine_keys.h"

namespace quiltsim {
namespace {

using Words = std::vector<std::string>;

std::string absolute(const std::string& path) { return std::filesystem::absolute(path); }

std::string from_any_folder(const Setting& setting, const std::string& value) {
  if (setting.type == ValueType::Machine && !bundled_machines().contains(value)) {
    return absolute(value);
  }
  if (setting.type != ValueType::ReadPath) return value;
  const size_t start = setting.arity == Arity::Map ? value.find('=') + 1 : 0;
  return value.substr(0, start) + absolute(value.substr(start));
}

/// A machine that has no file is a bundled one with other values.
Words options_for(const Machine& machine) {
  const std::string base = bundled_machines().contains(machine.name) ? machine.name : "mk2";
  const std::vector<MachineSetting> bundled = settings_of(load_machine(base));
  Words options = {"--machine=" + base};
  for (size_t k = 0; const MachineSetting& setting : settings_of(machine)) {
    if (setting.value == bundled[k++].value) continue;
    options.push_back(fmt::format("--set={}={}", setting.key, value_text(setting)));
  }
  return options;
}

Words options_of(const Job& job, const Machine& machine) {
  Words options = job.loaded_machine ? options_for(machine) : Words();
  auto given = job.given;
  std::ranges::stable_sort(given, {}, &GivenSetting::setting);
  for (const auto& [setting, value] : given) {
    const bool changes_nothing =
        setting->topic == Topic::Results || setting->topic == Topic::Debugging ||
        setting->type == ValueType::WrittenPath || setting->name == "threads" ||
        (setting->type == ValueType::Flag && value == "off");
    if (changes_nothing || (job.loaded_machine && setting->topic == Topic::Machine)) continue;
    options.push_back(setting->argument(from_any_folder(*setting, value)));
  }
  return options;
}

}  // namespace

Invocation invocation_of(Command command, const Job& job, const Machine& machine) {
  Invocation invocation = {.options = options_of(job, machine)};
  Words words = {name_of(command)};
  if (job.onnx) {
    invocation.from_memory.emplace_back("the model");
    words.emplace_back("MODEL");
  } else if (!job.model.empty()) {
    words.push_back(invocation.model_path = absolute(job.model));
  }
  if (job.compiled && !job.compiled->stored && to_yaml(job.compiled->machine) != to_yaml(machine)) {
    invocation.from_memory.emplace_back("a program that was compiled for another machine");
  }
  if (!job.inputs.tensors.empty() || !job.inputs.in_order.empty()) {
    invocation.from_memory.emplace_back("the inputs");
  }
  if (job.labels.tensor) invocation.from_memory.emplace_back("the labels");
  words.insert(words.end(), invocation.options.begin(), invocation.options.end());
  invocation.command = command_line(words);
  return invocation;
}

std::string command_line(const Words& words) {
  std::string line = "quiltsim";
  for (const std::string& word : words) line += ' ' + shell_word(word);
  return line;
}

}  // namespace quiltsim
