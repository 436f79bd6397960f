#include "jobs/settings/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "target/error.h"
#include "target/quantity.h"

namespace quiltsim {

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

std::set<int64_t> parse_tiles(const std::string& list) {
  constexpr size_t kMostTracedTiles = 256;
  std::set<int64_t> tiles;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t dash = item.find('-', 1);
    const int64_t first = parse_integer(item.substr(0, dash), 0, kMaxElements);
    const int64_t last =
        dash == item.npos ? first : parse_integer(item.substr(dash + 1), first, kMaxElements);
    for (int64_t tile = first; tile <= last; ++tile) {
      tiles.insert(tile);
      require(tiles.size() <= kMostTracedTiles, "the limit is {} tiles", kMostTracedTiles);
    }
  }
  return tiles;
}

Part parse_part(const std::string& text) {
  const size_t slash = text.find('/');
  require(slash != text.npos, "'{}' is not of the form K/N", text);
  const int64_t count = parse_integer(text.substr(slash + 1), 1, kMostPoints);
  return {parse_integer(text.substr(0, slash), 1, count), count};
}

}  // namespace quiltsim
