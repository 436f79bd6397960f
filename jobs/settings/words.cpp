#include "jobs/settings/words.h"

#include <algorithm>
#include <boost/program_options.hpp>
#include <sstream>

#include "target/error.h"
#include "target/spelling.h"

namespace quiltsim {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpWidth = 100;

void describe(const Setting& setting, po::options_description& section) {
  const std::string names = setting.letter ? setting.name + ',' + setting.letter : setting.name;
  Setting shown = setting;
  if (setting.arity != Arity::One) shown.help += "; repeatable";
  const std::string help = shown.description();
  if (setting.type == ValueType::Flag) {
    section.add_options()(names.c_str(), help.c_str());
  } else {
    section.add_options()(names.c_str(), po::value<std::string>()->value_name(setting.placeholder),
                          help.c_str());
  }
}

po::options_description describe(const SettingList& settings) {
  std::map<Topic, po::options_description> sections;
  for (const Setting* setting : settings) {
    const std::string title(title_of(setting->topic));
    describe(*setting, sections.try_emplace(setting->topic, title, kHelpWidth).first->second);
  }
  po::options_description all(kHelpWidth);
  all.add_options()("help,h", "Print this help");
  for (const auto& [topic, section] : sections) all.add(section);
  return all;
}

std::vector<po::option> split(const po::options_description& description,
                              const std::vector<std::string>& arguments) {
  try {
    // An abbreviation would change its meaning when an option is added.
    const int style =
        po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    return po::command_line_parser(arguments).options(description).style(style).run().options;
  } catch (const po::unknown_option& error) {
    std::vector<std::string> names;
    for (const auto& option : description.options()) names.push_back("--" + option->long_name());
    const std::string given = error.get_option_name();
    refuse("unknown option '{}'; the nearest is '{}'", given,
           nearest_word(given.substr(0, given.find('=')), names));
  } catch (const po::error& error) {
    refuse("{}", error.what());
  }
}

}  // namespace

std::string help_text(const SettingList& settings) {
  std::ostringstream text;
  text << describe(settings);
  return text.str();
}

Asked apply_words(const SettingList& settings, const Words& words, Job& job,
                  std::filesystem::path* operand) {
  const std::vector<po::option> given = split(describe(settings), words);
  if (std::ranges::count(given, "help", &po::option::string_key) > 0) return Asked::ForHelp;
  std::set<std::string> seen;
  for (const po::option& item : given) {
    const std::string value = item.value.empty() ? "" : item.value[0];
    const bool first = seen.insert(item.string_key).second;
    if (item.string_key.empty()) {
      require(operand != nullptr && first, "unexpected argument '{}'", value);
      *operand = value;
      continue;
    }
    const Setting& setting = **std::ranges::find(settings, item.string_key, &Setting::name);
    require(first || setting.arity != Arity::One, "--{} is given twice", setting.name);
    try {
      setting.apply(job, setting.type == ValueType::Flag ? "on" : value);
    } catch (const InputError& error) {
      refuse("--{}: {}", setting.name, error.what());
    }
  }
  return Asked::ForWork;
}

}  // namespace quiltsim
