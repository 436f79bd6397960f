#pragma once

#include <optional>

#include "target/program.h"

namespace quiltsim {

/// How the weight update moves its state through remote memory.
enum class UpdateSchedule : std::uint8_t {
  Overlap,     ///< One weight's stores share a step with the next one's loads.
  SaveMemory,  ///< They do not, so the two weights' states are never in SRAM together.
};

inline constexpr int64_t kAutoPhases = 0;
inline constexpr int64_t kMostMicroBatches = 1'000'000;

/// Says where the inputs, outputs and weights whose names match a shell pattern live.
struct PlaceRule {
  std::string pattern;
  Place place = Place::Host;
};

/// How a graph, which is one micro-batch, spreads over time and chips.
struct ScaleOptions {
  int64_t stages = 1;
  int64_t replicas = 1;
  int64_t micro_batches = 1;
  std::optional<int64_t> phases;  ///< For each stage. With none, weights stay in SRAM.
  /// Unset: with phases, stages or micro-batches, wherever the estimate gains from it.
  std::optional<bool> overlap;
  UpdateSchedule update = UpdateSchedule::Overlap;
  bool sums_gradients = false;    ///< Over the micro-batches. Otherwise they are averaged.
  std::vector<PlaceRule> places;  ///< The last that matches a name decides.

  /// The micro-batches of one step, over all replicas.
  int64_t batches() const { return replicas * micro_batches; }
};

/// Throws InputError for a request that the machine cannot meet.
void check(const ScaleOptions& scale, const Machine& machine);

}  // namespace quiltsim
