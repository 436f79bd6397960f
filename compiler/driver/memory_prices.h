#pragma once

#include "compiler/lower/lowered_chip.h"

namespace quiltsim {

/// What the planner gives up for memory. Prices rise from one round to the next, by what the last
/// plans showed. Nothing here depends on the budget, so a budget equal to a reported peak is met
/// in the same round.
struct MemoryPrices {
  /// From this round on, a layer with no limit of its own takes its lean plans.
  static constexpr int kLeanRound = 2;
  /// Up to this round the price of code rises. After it, limits may fall below the lean plans.
  static constexpr int kDearestRound = 4;
  static constexpr int kLastRound = 6;

  int round = 0;
  /// For the buffers of a layer's steps. Each has the room that the profile leaves it.
  std::map<const Problem*, Bytes> limits;
  int dearest = kDearestRound;  ///< Lower, if a rise of the price of code gained nothing.
};

/// Gives each step of the graph its pressure. It refers to all but the graph.
std::function<Pressure(ProblemId, Bytes)> pressures_of(const MemoryPrices& prices,
                                                       const Graph& graph, const Planner& planner);

/// What transfers may hold of a tile for longer, in order to share a sync.
Bytes early_bytes(const MemoryPrices& prices, const Graph& graph, const Machine& machine);

/// Lowers a ceiling onto the chip's live-memory profile, and gives each layer the room below it.
/// Those that ran when the tile was fullest must shrink, and the others may grow.
void set_limits(MemoryPrices& prices, const LoweredChip& chip, const Planner& planner);

/// What the fullest tile would need if code and every step's own buffers took no room.
Bytes irreducible_bytes(const LoweredChip& chip);

}  // namespace quiltsim
