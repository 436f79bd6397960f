#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace quiltsim {

/// One key of a study with one value: a machine key, or an option of `run` or `train`.
struct Setting {
  std::string key;
  std::string text;  ///< As the study gives it.
  bool is_machine_key = false;
  std::vector<std::string> arguments;  ///< What says it on a command line.
  std::filesystem::path file;          ///< The file or folder that it names, if any.
};

/// Whether `key` holds other keys, as `tile`, `dims` and `set` do.
bool is_setting_group(const std::string& key);

/// Checks a value as `command` would. Only a repeatable option takes several. Paths are relative to
/// `folder`. Throws InputError.
Setting make_setting(const std::string& command, const std::string& key,
                     const std::vector<std::string>& values, const std::filesystem::path& folder);

}  // namespace quiltsim
