#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace quiltsim {

struct Option {
  std::string name;        ///< Without dashes. "output,o" also gives -o.
  std::string value_name;  ///< Empty for a flag.
  std::string help;
  std::function<void(const std::string&)> take;  ///< Throws InputError for a bad value.
  bool repeatable = false;
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

/// What one command accepts.
struct Usage {
  std::string synopsis;                      ///< Such as "run MODEL.onnx|PROGRAM".
  std::filesystem::path* operand = nullptr;  ///< Takes the one word that is not an option, if any.
  std::vector<OptionGroup> groups;
};

/// Gives each option's value to its `take`. Returns false if it printed help instead.
bool parse_arguments(const Usage& usage, const std::vector<std::string>& arguments);

/// The position of `word` among `choices`.
size_t parse_choice(const std::string& word, const std::vector<std::string>& choices);
int64_t parse_integer(const std::string& text, int64_t least, int64_t most);
/// Splits NAME=VALUE.
std::pair<std::string, std::string> parse_assignment(const std::string& text);

Option path_option(std::string name, std::string value_name, std::string help,
                   std::filesystem::path& path);
/// A file to write, or `-` for standard output.
Option output_option(std::string name, std::string value_name, std::string help,
                     std::filesystem::path& path);
Option switch_option(std::string name, std::string help, bool& value);

}  // namespace quiltsim
