#pragma once

#include "target/machine.h"

namespace quiltsim {

struct Position {
  int32_t x = 0, y = 0;

  bool operator==(const Position&) const = default;
};

/// Where a chip's routers, tiles and ways off the chip lie. Every position has a router.
struct Floor {
  /// Throws InputError if the machine's `floor` keys do not describe one.
  explicit Floor(const Machine& machine);

  /// Tiles fill the usable positions row by row.
  Position position_of(int64_t tile) const {
    return {columns[tile % tiles_per_row], rows[tile / tiles_per_row]};
  }
  int32_t router_at(Position position) const { return position.y * width + position.x; }
  bool can_hold_tile(Position position) const;

  int32_t width = 0, height = 0;
  std::vector<int32_t> columns, rows;  ///< Those that can hold tiles.
  int64_t tiles_per_row = 0;
  std::vector<Position> host, links;
  std::vector<std::vector<Position>> channels;  ///< For each one of remote memory, its ports.
};

/// How many tiles fill one row of the floor.
int64_t tiles_per_row(const Machine& machine);

/// The same chip with only its first `tiles` tiles, each where it was.
Machine with_first_tiles(Machine machine, int64_t tiles);

}  // namespace quiltsim
