#pragma once

#include "simulator/simulate.h"

namespace quiltsim {

/// The part of a run that a measurement covers.
enum class Timed : std::uint8_t { Compute, Exchange, Sync, OnChip, Everything };

Cycles cycles_of(const CycleSplit& split, Timed part);
Cycles cycles_of(const Timing& timing, Timed part);

/// A program, and how it is timed.
struct Probe {
  Program program;
  Timed part = Timed::Everything;

  Cycles cycles(const Machine& machine) const;
};

bool is_benchmark(const std::string& name);

/// Throws InputError for an unknown name, or a size that the benchmark or machine does not allow.
Probe benchmark(const std::string& name, int64_t size, const Machine& machine);

}  // namespace quiltsim
