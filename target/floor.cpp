#include "target/floor.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "target/error.h"

namespace quiltsim {
namespace {

constexpr std::string_view kAuto = "auto";
constexpr size_t kMostPorts = 4096;

/// Leaves out empty parts.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

int32_t coordinate(std::string_view key, std::string_view word, int32_t size) {
  int32_t value = -1;
  const auto end = std::from_chars(word.data(), word.data() + word.size(), value).ptr;
  require(end == word.data() + word.size() && value >= 0 && value < size,
          "floor.{}: '{}' is not a number from 0 to {}", key, word, size - 1);
  return value;
}

/// Such as "1-4 6".
std::vector<int32_t> lines_of(std::string_view key, std::string_view text, int32_t size) {
  std::vector<int32_t> lines;
  if (text == kAuto) {
    lines.resize(size);
    std::iota(lines.begin(), lines.end(), 0);
    return lines;
  }
  for (const std::string_view word : split(text, ' ')) {
    const size_t dash = word.find('-');
    const int32_t first = coordinate(key, word.substr(0, dash), size);
    const int32_t last = dash == word.npos ? first : coordinate(key, word.substr(dash + 1), size);
    require(first <= last && (lines.empty() || first > lines.back()),
            "floor.{}: '{}' is not in rising order", key, text);
    for (int32_t line = first; line <= last; ++line) lines.push_back(line);
  }
  return lines;
}

/// Such as "0,1 0,11". By default, both ends of every row.
std::vector<Position> ports_of(std::string_view key, std::string_view text, const Floor& floor) {
  std::vector<Position> ports;
  if (text == kAuto) {
    for (int32_t y = 0; y < floor.height; ++y)
      ports.insert(ports.end(), {{0, y}, {floor.width - 1, y}});
    return ports;
  }
  for (const std::string_view word : split(text, ' ')) {
    const std::vector<std::string_view> pair = split(word, ',');
    require(pair.size() == 2, "floor.{}: '{}' is not a position, such as 0,3", key, word);
    ports.push_back(
        {coordinate(key, pair[0], floor.width), coordinate(key, pair[1], floor.height)});
  }
  require(!ports.empty(), "floor.{} needs a position, such as 0,3, or '{}'", key, kAuto);
  return ports;
}

}  // namespace

int64_t tiles_per_row(const Machine& machine) {
  const Machine::FloorKeys& floor = machine.floor;
  if (floor.tiles_per_row > 0) return floor.tiles_per_row;
  return floor.width > 0 ? floor.width : static_cast<int64_t>(std::ceil(std::sqrt(machine.tiles)));
}

Floor::Floor(const Machine& machine) : tiles_per_row(quiltsim::tiles_per_row(machine)) {
  const Machine::FloorKeys& keys = machine.floor;
  width = static_cast<int32_t>(keys.width > 0 ? keys.width : tiles_per_row);
  height =
      static_cast<int32_t>(keys.height > 0 ? keys.height : ceil_div(machine.tiles, tiles_per_row));
  columns = lines_of("columns", keys.columns, width);
  rows = lines_of("rows", keys.rows, height);
  require(tiles_per_row <= std::ssize(columns),
          "floor.columns has {} columns; set floor.tiles_per_row to at most that", columns.size());
  require(machine.tiles <= tiles_per_row * std::ssize(rows),
          "tiles is {}, but the floor has {} rows of {}; widen the keys under floor", machine.tiles,
          rows.size(), tiles_per_row);
  host = ports_of("host", keys.host, *this);
  links = ports_of("links", keys.links, *this);
  require(keys.host.size() + keys.links.size() + keys.remote.size() <= 8 * kMostPorts,
          "the floor is above the limit of {} listed ports", kMostPorts);
  for (const std::string_view channel : split(keys.remote, ';'))
    channels.push_back(ports_of("remote", channel, *this));
  require(!channels.empty(), "floor.remote needs a position, such as 0,3, or '{}'", kAuto);
}

bool Floor::can_hold_tile(Position position) const {
  return std::ranges::binary_search(columns, position.x) &&
         std::ranges::binary_search(rows, position.y);
}

Machine with_first_tiles(Machine machine, int64_t tiles) {
  Machine::FloorKeys& floor = machine.floor;
  floor.tiles_per_row = tiles_per_row(machine);
  if (floor.height == 0) floor.height = ceil_div(machine.tiles, floor.tiles_per_row);
  machine.tiles = tiles;
  return machine;
}

}  // namespace quiltsim
