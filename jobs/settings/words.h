#pragma once

#include <filesystem>

#include "jobs/settings/setting.h"

// Settings as flags. Besides the command line, rows of timings and the C++ library hold them so.

namespace quiltsim {

using Words = std::vector<std::string>;

enum class Asked : std::uint8_t { ForWork, ForHelp };

/// Reads the words into the job, unless they ask for help. `operand` takes the one word that
/// belongs to no flag. Throws InputError.
Asked apply_words(const SettingList& settings, const Words& words, Job& job,
                  std::filesystem::path* operand = nullptr);

std::string help_text(const SettingList& settings);

}  // namespace quiltsim
