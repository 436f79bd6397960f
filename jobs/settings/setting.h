#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace quiltsim {

struct Job;

/// The last four are the links that `validate` checks.
enum class Command : std::uint8_t {
  Run,
  Train,
  Generate,
  Compile,
  Sweep,
  Calibrate,
  Traffic,
  Estimates,
  Regret,
  Stepped,
  Silicon,
};

/// In the order of Command.
const std::vector<std::string>& command_names();
const std::string& name_of(Command command);
/// Throws InputError unless `name` is one of the commands from `first` to `last`.
Command command_named(const std::string& name, Command first = Command::Run,
                      Command last = Command::Silicon);

/// What one value of a setting is.
enum class ValueType : std::uint8_t {
  Flag,    ///< True or false. On a command line, its presence says true.
  Switch,  ///< On or off.
  Integer,
  Number,
  Choice,  ///< One of the words of `Setting::placeholder`.
  Mixed,   ///< A number, or a word, a list or a quantity with its unit.
  Text,
  Machine,     ///< A bundled machine's name, or a file.
  ReadPath,    ///< A file or folder that must exist.
  WrittenPath  ///< A file or folder to write.
};

enum class Arity : std::uint8_t {
  One,
  List,  ///< Any number of values.
  Map,   ///< Any number of NAME=VALUE.
};

/// A section of the help, in its order.
enum class Topic : std::uint8_t {
  Inputs,
  Generation,
  Loss,
  Optimiser,
  Recomputation,
  Results,
  Sweep,
  Calibration,
  Validation,
  Machine,
  Compiler,
  Scaling,
  Simulator,
  Debugging,
};
std::string_view title_of(Topic topic);

/// Something that a user can tell a command: a flag, a key of a study, and a keyword in Python.
struct Setting {
  std::string name;
  ValueType type = ValueType::Text;
  std::string placeholder;  ///< Stands for the value in the help, such as FILE or fp32|fp16.
  std::string fallback;     ///< What holds without it: a value, or a description.
  std::string help;
  /// Reads one value into the job. Throws InputError.
  std::function<void(Job&, const std::string&)> take;
  Arity arity = Arity::One;
  char letter = 0;  ///< Of its short flag.
  /// What studies and Python call it, if not `name`.
  std::string plural;
  bool in_studies = true;
  Topic topic = Topic::Inputs;
  std::set<Command> commands;

  const std::string& key() const { return plural.empty() ? name : plural; }
  std::string keyword() const;
  /// The help, with the default.
  std::string description() const;
  /// A value as `take` reads it. YAML and Python say true and false for on and off.
  std::string spelling_of(const std::string& value) const;
  /// The word of a command line that gives one value.
  std::string argument(const std::string& value) const;
  /// Gives the job one value, as spelt. Throws InputError.
  void apply(Job& job, const std::string& value) const;
};

struct GivenSetting {
  const Setting* setting = nullptr;
  std::string value;
};

/// Every setting, by topic. Two may share a name if no command takes both.
const std::vector<Setting>& setting_table();

using SettingList = std::vector<const Setting*>;
SettingList settings_for(Command command);

/// A keyword and one of its values. Those of a map read NAME=VALUE.
using Keywords = std::vector<std::pair<std::string, std::string>>;

/// Throws InputError for a bad value, and for an unknown keyword, naming the nearest.
void apply_keywords(const SettingList& settings, const Keywords& keywords, Job& job);
const Setting& setting_for(const SettingList& settings, const std::string& keyword);

}  // namespace quiltsim
