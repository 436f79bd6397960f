#include "jobs/sweep/study_setting.h"

#include <fmt/format.h>

#include <algorithm>

#include "jobs/job.h"
#include "target/machine_file.h"
#include "target/machine_keys.h"
#include "target/quantity.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

bool is_study_key(const Setting& setting, Command command) {
  return setting.in_studies && setting.commands.contains(command);
}

const Setting* find_setting(Command command, const std::string& key) {
  for (const Setting& setting : setting_table()) {
    if (setting.key() == key && is_study_key(setting, command)) return &setting;
  }
  return nullptr;
}

StudySetting machine_key_setting(const std::string& key, const std::string& text) {
  Machine machine;
  set_key(machine, key, text);
  return {key, text, true, find_setting(Command::Run, "set"), {key + '=' + text}};
}

[[noreturn]] void refuse_unknown(Command command, const std::string& key) {
  for (const Command other : {Command::Run, Command::Train, Command::Generate}) {
    require(other == command || find_setting(other, key) == nullptr,
            "'{}' is an option of 'command: {}'", key, name_of(other));
  }
  std::vector<std::string> known;
  for (const Setting& setting : setting_table()) {
    if (is_study_key(setting, command)) known.push_back(setting.key());
  }
  std::ranges::sort(known);
  for (const MachineSetting& setting : settings_of({})) known.push_back(setting.key);
  known.insert(known.end(), kStudyKeys.begin(), kStudyKeys.end());
  refuse("unknown key '{}'; the nearest is '{}'", key, nearest_word(key, known));
}

/// `name` is what a map such as `dims` assigns to. `trial` is a job that is thrown away.
void add_value(StudySetting& entry, const std::string& name, const std::string& given,
               const fs::path& folder, Job& trial) {
  const Setting& setting = *entry.setting;
  std::string value = setting.spelling_of(given);
  if (setting.type == ValueType::Flag && value == "off") return;
  if (entry.is_machine()) {
    if (!bundled_machines().contains(value)) value = folder / value;
    load_machine(value);
  } else if (setting.type == ValueType::ReadPath) {
    value = entry.file = folder / value;
    require(fs::exists(entry.file), "there is no {}", value);
  }
  if (setting.arity == Arity::Map) value = name + '=' + value;
  setting.apply(trial, value);
  entry.values.push_back(value);
}

}  // namespace

std::vector<std::string> StudySetting::arguments() const {
  std::vector<std::string> words;
  for (const std::string& value : values) words.push_back(setting->argument(value));
  return words;
}

double parse_any_quantity(const std::string& text) {
  for (const auto unit : {Dimension::Rate, Dimension::Frequency, Dimension::Time}) {
    try {
      return parse_quantity(text, unit);
    } catch (const InputError&) {
      continue;
    }
  }
  return parse_quantity(text, Dimension::Size);
}

bool is_setting_group(const std::string& key) {
  if (is_key_group(key.starts_with("set.") ? key.substr(4) : key)) return true;
  const Setting* setting = find_setting(Command::Train, key);
  return setting != nullptr && setting->arity == Arity::Map;
}

StudySetting make_setting(Command command, const std::string& key,
                          const std::vector<std::string>& values, const fs::path& folder) {
  if (key.starts_with("set.")) return make_setting(command, key.substr(4), values, folder);
  const size_t dot = key.find('.');
  const Setting* setting = find_setting(command, key.substr(0, dot));
  const bool is_setting = setting != nullptr && (setting->arity == Arity::Map) == (dot != key.npos);
  const bool is_machine_key = std::ranges::count(settings_of({}), key, &MachineSetting::key) > 0;
  if (!is_setting && !is_machine_key) refuse_unknown(command, key);
  require(values.size() == 1 || (is_setting && setting->arity == Arity::List),
          "'{}' takes one value here; a list of choices belongs under 'vary'", key);
  if (is_machine_key) return machine_key_setting(key, values[0]);

  StudySetting entry = {key, fmt::format("{}", fmt::join(values, " ")), false, setting};
  Job trial;
  try {
    for (const std::string& value : values) {
      add_value(entry, key.substr(dot + 1), value, folder, trial);
    }
  } catch (const InputError& error) {
    refuse("{}: {}", key, error.what());
  }
  return entry;
}

}  // namespace quiltsim
