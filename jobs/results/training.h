#pragma once

#include "simulator/simulate.h"

namespace quiltsim {

/// Nodes that are recomputed together.
struct Segment {
  std::vector<std::string> nodes;
  Cycles cycles = 0;  ///< Over all steps: simulated if there is a timing, and otherwise estimated.
};

/// In the order in which they run.
std::vector<Segment> segments_of(const Program& program, const std::optional<Timing>& timing);
Segment joined(const std::vector<Segment>& segments);

/// What is recomputed, with its gain and its cost, in one line.
std::string describe_recompute(const Program& program, const std::optional<Timing>& timing);

/// How many steps a dynamic loss scale skipped, if the run had one and computed values.
std::optional<int64_t> skipped_steps(const Values& values);

}  // namespace quiltsim
