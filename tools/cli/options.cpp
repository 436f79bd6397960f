#include "tools/cli/options.h"

#include <fmt/format.h>

#include <boost/program_options.hpp>
#include <cmath>
#include <iostream>
#include <map>

#include "target/error.h"
#include "target/quantity.h"
#include "target/spelling.h"
#include "tools/file_guard.h"

namespace quiltsim {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpWidth = 100;

po::options_description describe(const Usage& usage) {
  po::options_description all(kHelpWidth);
  all.add_options()("help,h", "Print this help");
  for (const OptionGroup& group : usage.groups) {
    po::options_description section(group.title, kHelpWidth);
    for (const auto& [name, value_name, help, take, repeatable] : group.options) {
      if (value_name.empty()) {
        section.add_options()(name.c_str(), help.c_str());
      } else {
        section.add_options()(name.c_str(), po::value<std::string>()->value_name(value_name),
                              help.c_str());
      }
    }
    all.add(section);
  }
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

bool parse_arguments(const Usage& usage, const std::vector<std::string>& arguments) {
  const po::options_description description = describe(usage);
  const std::vector<po::option> given = split(description, arguments);
  if (std::ranges::count(given, "help", &po::option::string_key) > 0) {
    std::cout << "Usage: quiltsim " << usage.synopsis << " [OPTION]...\n\n" << description;
    return false;
  }
  std::map<std::string, const Option*> options;
  for (const OptionGroup& group : usage.groups) {
    for (const Option& option : group.options) {
      options[option.name.substr(0, option.name.find(','))] = &option;
    }
  }
  std::map<std::string, int> uses;
  for (const po::option& item : given) {
    const std::string value = item.value.empty() ? "" : item.value[0];
    const bool first = ++uses[item.string_key] == 1;
    if (item.string_key.empty()) {
      require(usage.operand != nullptr && first, "unexpected argument '{}'", value);
      *usage.operand = value;
      continue;
    }
    const Option& option = *options.at(item.string_key);
    require(first || option.repeatable, "--{} is given twice", item.string_key);
    try {
      require(option.value_name.empty() || !value.empty(), "expected {}", option.value_name);
      option.take(value);
    } catch (const InputError& error) {
      refuse("--{}: {}", item.string_key, error.what());
    }
  }
  require(usage.operand == nullptr || !usage.operand->empty(), "usage: quiltsim {}",
          usage.synopsis);
  return true;
}

size_t parse_choice(const std::string& word, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, word);
  require(found != choices.end(), "'{}' is not one of {}", word, fmt::join(choices, ", "));
  return found - choices.begin();
}

int64_t parse_integer(const std::string& text, int64_t least, int64_t most) {
  const double value = parse_quantity(text, Dimension::Count);
  require(value == std::floor(value) && value >= least && value <= most,
          "'{}' is not a whole number from {} to {}", text, least, most);
  return static_cast<int64_t>(value);
}

std::pair<std::string, std::string> parse_assignment(const std::string& text) {
  const size_t equals = text.find('=');
  require(equals != std::string::npos, "'{}' has no '='", text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

Option path_option(std::string name, std::string value_name, std::string help,
                   std::filesystem::path& path) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&path](const std::string& value) { path = value; }};
}

Option output_option(std::string name, std::string value_name, std::string help,
                     std::filesystem::path& path) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&path](std::string_view value) { path = value == "-" ? kStandardOutput : value; }};
}

Option switch_option(std::string name, std::string help, bool& value) {
  return {std::move(name), "on|off", std::move(help),
          [&value](const std::string& word) { value = parse_choice(word, {"on", "off"}) == 0; }};
}

}  // namespace quiltsim
