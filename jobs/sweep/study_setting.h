#pragma once

#include <filesystem>

#include "jobs/settings/setting.h"

namespace quiltsim {

/// One key of a study with one value: a machine key, or a setting of `run` or `train`.
struct StudySetting {
  std::string key;
  std::string text;  ///< As the study gives it.
  bool is_machine_key = false;
  const Setting* setting = nullptr;  ///< `set`, for a machine key.
  std::vector<std::string> values;   ///< As `setting` takes them.
  std::filesystem::path file;        ///< The file or folder that it names, if any.

  bool is_machine() const { return setting->type == ValueType::Machine; }
  /// What says it on a command line.
  std::vector<std::string> arguments() const;
};

/// The keys of a study file that are not settings.
inline const std::set<std::string> kStudyKeys = {"command",   "models", "points",     "vary",
                                                 "sample",    "limits", "fill",       "screen",
                                                 "objective", "search", "sensitivity"};

/// A number in any unit. Throws InputError.
double parse_any_quantity(const std::string& text);

/// Whether `key` holds other keys, as `tile`, `dims` and `set` do.
bool is_setting_group(const std::string& key);

/// Checks a value as `command` would. Only a list takes several. Paths are relative to `folder`.
/// Throws InputError.
StudySetting make_setting(Command command, const std::string& key,
                          const std::vector<std::string>& values,
                          const std::filesystem::path& folder);

}  // namespace quiltsim
