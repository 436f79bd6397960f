#pragma once

#include "jobs/sweep/designs.h"

namespace quiltsim {

/// One resource of a design, and the least valid value that is at least a step above it.
struct Increase {
  std::string key;
  double from = 0;
  double to = 0;
};

/// The keys that a study's `sensitivity` raises unless it names others.
std::vector<std::string> resource_keys();

/// Leaves out a resource that the machine lacks, or that is at the end of its range.
std::vector<Increase> increases_of(const Machine& machine, const Study::Sensitivity& settings);

/// What more of one resource does to a design.
struct Effect {
  Increase increase;
  DesignResult design;
  /// Shares by which the figures change, and the same scaled to an increase of exactly one step.
  std::optional<Score> change;
  std::optional<Score> for_a_step;
};

Effect effect_of(const Increase& increase, double step, const DesignResult& before,
                 DesignResult after);

}  // namespace quiltsim
