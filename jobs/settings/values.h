#pragma once

#include <set>
#include <string>
#include <vector>

#include "jobs/sweep/part.h"

// Readers of settings' values. Each throws InputError.

namespace quiltsim {

/// The position of `word` among `choices`.
size_t parse_choice(const std::string& word, const std::vector<std::string>& choices);
int64_t parse_integer(const std::string& text, int64_t least, int64_t most);
/// Splits NAME=VALUE.
std::pair<std::string, std::string> parse_assignment(const std::string& text);
/// Reads a list such as 0,7,100-103.
std::set<int64_t> parse_tiles(const std::string& list);
/// Reads K/N.
Part parse_part(const std::string& text);

}  // namespace quiltsim
