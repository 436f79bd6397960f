#include "tools/sweep/setting.h"

#include <fmt/format.h>

#include <algorithm>

#include "target/machine_file.h"
#include "target/machine_keys.h"
#include "target/spelling.h"
#include "tools/cli/commands.h"
#include "tools/training_job.h"

namespace quiltsim {
namespace {

namespace fs = std::filesystem;

/// A command's own options, bound to a job that is thrown away.
class Options {
 public:
  explicit Options(const std::string& command)
      : usage_(command == "train" ? train_usage(job_, training_, {}) : run_usage(job_, {})) {
    for (const OptionGroup& group : usage_.groups) {
      for (const Option& option : group.options) by_name_[option.name] = &option;
    }
    by_name_["dims"] = by_name_.at("dim");
    for (const char* ours : {"dim", "threads", "plan-only"}) by_name_.erase(ours);
  }

  const Option* find(const std::string& name) const {
    return by_name_.contains(name) ? by_name_.at(name) : nullptr;
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    for (const auto& [name, option] : by_name_) names.push_back(name);
    return names;
  }

 private:
  Job job_;
  TrainingSettings training_;
  Usage usage_;
  std::map<std::string, const Option*> by_name_;
};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }
bool takes_assignments(const Option& option) { return contains(option.value_name, "="); }

Setting machine_key_setting(const std::string& key, const std::string& text) {
  Machine machine;
  set_key(machine, key, text);
  return {key, text, true, {fmt::format("--set={}={}", key, text)}};
}

[[noreturn]] void refuse_unknown(const std::string& key, const Options& options) {
  require(Options("train").find(key) == nullptr, "'{}' is an option of 'command: train'", key);
  std::vector<std::string> known = options.names();
  for (const MachineSetting& setting : settings_of({})) known.push_back(setting.key);
  known.insert(known.end(), {"models", "vary", "points", "sample", "limits", "fill", "screen"});
  refuse("unknown key '{}'; the nearest is '{}'", key, nearest_word(key, known));
}

/// `name` is what an option such as --dim NAME=N assigns to.
void add_use(Setting& setting, const Option& option, const std::string& name, std::string value,
             const fs::path& folder) {
  if (option.value_name.empty()) {
    if (parse_switch(value)) setting.arguments.push_back("--" + option.name);
    return;
  }
  // YAML tools rewrite on and off as true and false.
  if (option.value_name == "on|off") value = parse_switch(value) ? "on" : "off";
  if (option.name == "machine") {
    if (!bundled_machines().contains(value)) value = folder / value;
    load_machine(value);
  } else if (contains(option.value_name, "FILE") || contains(option.value_name, "DIR")) {
    value = setting.file = folder / value;
    require(fs::exists(setting.file), "there is no {}", value);
  }
  if (takes_assignments(option)) value = name + '=' + value;
  option.take(value);
  setting.arguments.push_back(fmt::format("--{}={}", option.name, value));
}

}  // namespace

bool is_setting_group(const std::string& key) {
  if (is_key_group(key.starts_with("set.") ? key.substr(4) : key)) return true;
  const Options options("train");
  const Option* option = options.find(key);
  return option != nullptr && takes_assignments(*option);
}

Setting make_setting(const std::string& command, const std::string& key,
                     const std::vector<std::string>& values, const fs::path& folder) {
  if (key.starts_with("set.")) return make_setting(command, key.substr(4), values, folder);
  const Options options(command);
  const size_t dot = key.find('.');
  const Option* option = options.find(key.substr(0, dot));
  const bool is_option = option != nullptr && takes_assignments(*option) == (dot != key.npos);
  const bool is_machine_key = std::ranges::count(settings_of({}), key, &MachineSetting::key) > 0;
  if (!is_option && !is_machine_key) refuse_unknown(key, options);
  require(values.size() == 1 || (is_option && option->repeatable && dot == key.npos),
          "'{}' takes one value here; a list of choices belongs under 'vary'", key);
  if (is_machine_key) return machine_key_setting(key, values[0]);

  Setting setting = {key, fmt::format("{}", fmt::join(values, " "))};
  try {
    for (const std::string& value : values) {
      add_use(setting, *option, key.substr(dot + 1), value, folder);
    }
  } catch (const InputError& error) {
    refuse("{}: {}", key, error.what());
  }
  return setting;
}

}  // namespace quiltsim
