#pragma once

#include "jobs/calibrate/least_squares.h"
#include "jobs/validate/benchmarks.h"

namespace quiltsim {

/// What a user timed, and how long it took each time.
struct Observation {
  std::string name;
  std::function<Probe(const Machine&)> build;
  std::vector<double> cycles;
  std::vector<double> seconds;
};

/// A machine key that is being fitted. Times are nearly linear in its `position`, which is 1 at the
/// key's first value, and follows a delay or the inverse of a rate.
struct Unknown {
  /// Throws InputError for a key that shapes programs, such as `tiles`, instead of timing them.
  Unknown(const Machine& machine, const std::string& name);

  double position() const { return 1 + (linear(value) - linear(first)) / unit(); }
  /// Takes the nearest value that the key can have.
  void move_to(double position);
  double lowest_position() const;
  double highest_position() const;
  /// How far the position moves when the delay, or the inverse of the rate, doubles.
  double size() const { return value > 0 ? linear(value) / unit() : 1; }

  std::string key;
  bool whole = false;
  bool is_rate = false;
  double least = 0;
  double first = 0;
  double value = 0;

 private:
  double linear(double of) const { return is_rate ? 1 / of : of; }
  double unit() const { return first > 0 ? linear(first) : whole ? 1 : 1e-6; }
};
using Unknowns = std::vector<Unknown>;

Machine machine_with(Machine machine, const Unknowns& unknowns);

/// Simulated over measured, for each of an observation's timings: first those in cycles.
std::vector<double> ratios_of(const Observation& observation, const Probe& probe,
                              const Machine& machine);

/// For each of those `ratios`, its slope in each unknown's position. The probe's plans stay fixed,
/// so that times are smooth in the keys.
std::vector<Equation> slopes_of(const Observation& observation, const Probe& probe,
                                const Machine& start, const Unknowns& unknowns,
                                const std::vector<double>& ratios);

}  // namespace quiltsim
