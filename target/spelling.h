#pragma once

#include <string>
#include <vector>

namespace quiltsim {

/// The candidate that `word` most likely misspells. A dotted candidate also matches by its tail,
/// so `workers` finds `tile.workers`.
std::string nearest_word(std::string_view word, const std::vector<std::string>& candidates);

/// `text` with control characters replaced, so that it cannot steer a terminal or add lines.
std::string printable(std::string_view text);

}  // namespace quiltsim
