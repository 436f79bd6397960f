#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "target/program.h"

namespace quiltsim {

/// A plan that the user chose. It has `splits`, `chunks` or both, with an entry for each axis.
struct Pin {
  std::string form;
  Shape splits;
  Shape chunks;

  auto operator<=>(const Pin&) const = default;
};

/// One of the compute steps of a node, in one pass.
struct PinnedStep {
  std::string op;
  Pass pass = Pass::Forward;
  int64_t step = 0;

  auto operator<=>(const PinnedStep&) const = default;
};
using Pins = std::map<PinnedStep, Pin>;

struct Op;
struct Placement;

/// Plans an op from outside, given where its inputs lie: null for those with no layout yet. The
/// user's pins come first.
using PinSource = std::function<std::optional<Pin>(const Op&, std::span<const Placement* const>)>;

/// Each axis's chunk. Throws InputError unless the pin covers these extents.
Shape chunks_of(const Pin& pin, const Shape& extents);

/// Throws InputError for a pin that names no step of the program, or that it could not follow.
void require_followed(const Pins& pins, const Program& program);

Pins read_plans(const std::filesystem::path& path);
/// Every step's plan, as a file that `read_plans` takes.
std::string plans_to_yaml(const Program& program);

}  // namespace quiltsim
