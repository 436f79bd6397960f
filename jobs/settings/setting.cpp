#include "jobs/settings/setting.h"

#include <algorithm>

#include "jobs/job.h"
#include "jobs/settings/values.h"
#include "target/machine_keys.h"
#include "target/spelling.h"

namespace quiltsim {

const std::vector<std::string>& command_names() {
  static const std::vector<std::string> names = {"run",    "train",     "generate", "compile",
                                                 "sweep",  "calibrate", "traffic",  "estimates",
                                                 "regret", "stepped",   "silicon"};
  return names;
}

const std::string& name_of(Command command) {
  return command_names().at(static_cast<size_t>(command));
}

Command command_named(const std::string& name, Command first, Command last) {
  const auto names = command_names().begin();
  const auto from = static_cast<int>(first), to = static_cast<int>(last);
  return static_cast<Command>(from + parse_choice(name, {names + from, names + to + 1}));
}

std::string_view title_of(Topic topic) {
  constexpr std::array kTitles = {"Inputs",    "Generation",    "Loss and gradients",
                                  "Optimiser", "Recomputation", "Results",
                                  "Sweep",     "Calibration",   "Validation",
                                  "Machine",   "Compiler",      "Beyond one chip's SRAM",
                                  "Simulator", "Debugging"};
  return kTitles.at(static_cast<size_t>(topic));
}

std::string Setting::keyword() const {
  std::string word = key();
  std::ranges::replace(word, '-', '_');
  return word;
}

std::string Setting::description() const {
  return fallback.empty() ? help : fmt::format("{} (default: {})", help, fallback);
}

std::string Setting::spelling_of(const std::string& value) const {
  if (type != ValueType::Flag && type != ValueType::Switch) return value;
  return parse_switch(value) ? "on" : "off";
}

std::string Setting::argument(const std::string& value) const {
  return "--" + name + (type == ValueType::Flag ? "" : '=' + value);
}

void Setting::apply(Job& job, const std::string& value) const {
  require(!value.empty(), "expected {}", placeholder);
  take(job, value);
  job.given.push_back({this, value});
  if (topic == Topic::Compiler || topic == Topic::Scaling || topic == Topic::Debugging) {
    job.compiler_settings.push_back("--" + name);
  }
}

SettingList settings_for(Command command) {
  SettingList settings;
  for (const Setting& setting : setting_table()) {
    if (setting.commands.contains(command)) settings.push_back(&setting);
  }
  return settings;
}

const Setting& setting_for(const SettingList& settings, const std::string& keyword) {
  std::vector<std::string> known;
  for (const Setting* setting : settings) {
    if (known.emplace_back(setting->keyword()) == keyword) return *setting;
  }
  refuse("unknown keyword '{}'; the nearest is '{}'", keyword, nearest_word(keyword, known));
}

void apply_keywords(const SettingList& settings, const Keywords& keywords, Job& job) {
  std::set<const Setting*> seen;
  for (const auto& [keyword, value] : keywords) {
    const Setting& setting = setting_for(settings, keyword);
    require(seen.insert(&setting).second || setting.arity != Arity::One, "{} takes one value",
            keyword);
    try {
      setting.apply(job, setting.spelling_of(value));
    } catch (const InputError& error) {
      refuse("{}: {}", keyword, error.what());
    }
  }
}

}  // namespace quiltsim
