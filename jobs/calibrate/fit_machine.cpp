#include "jobs/calibrate/fit_machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "jobs/calibrate/least_squares.h"
#include "target/machine_keys.h"

namespace quiltsim {
namespace {

constexpr int kMostIterations = 16;
constexpr double kDifferenceShare = 0.1;
constexpr double kConverged = 1e-3;
/// Only settles the keys that the data leaves free.
constexpr double kPull = 1e-6;
/// Timings are never trusted to be better than this, however well they fit.
constexpr double kLeastNoise = 0.01;
constexpr double kDetermined = 0.15;
/// Rounding a whole number below this matters, so the other keys are fitted again around it.
constexpr double kCoarse = 32;

struct Unknown {
  std::string key;
  bool whole = false;
  double least = 0;
  double value = 0;
  bool frozen = false;

  double scale() const { return value > 0 ? value : whole ? 1 : 1e-6; }
};

Unknown unknown_of(const Machine& machine, const std::string& key) {
  const std::vector<MachineSetting> settings = settings_of(machine);
  const auto found = std::ranges::find(settings, key, &MachineSetting::key);
  // This refuses the key, and names the nearest.
  if (Machine copy = machine; found == settings.end()) set_key(copy, key, "");
  const bool divides = key == "clock_hz" || key.ends_with("_per_cycle") ||
                       key.ends_with("_per_second") ||
                       (key.starts_with("tile.") && key != "tile.launch_cycles");
  require(key == "clock_hz" || key.ends_with("cycles") || key.ends_with("seconds") ||
              key.starts_with("tile.slots.") ||
              (!key.starts_with("area.") && key.find("bytes_per_") != std::string::npos),
          "{} cannot be fitted: only times, rates and the clock can", key);
  const auto* whole = std::get_if<int64_t>(&found->value);
  return {key, whole != nullptr, divides ? 1.0 : 0.0,
          whole ? static_cast<double>(*whole) : std::get<double>(found->value)};
}

class Fitter {
 public:
  Fitter(const Machine& start, const std::vector<Observation>& observations,
         const Progress& progress)
      : start_(start), observations_(observations), progress_(progress) {}

  Machine machine_with(const std::vector<Unknown>& unknowns) const {
    Machine machine = start_;
    for (const Unknown& unknown : unknowns) {
      try {
        set_key(machine, unknown.key, fmt::format("{}", unknown.value));
      } catch (const InputError& error) {
        refuse("the timings lead to no valid machine; check their units. {}", error.what());
      }
    }
    auto& exchange = machine.exchange;
    exchange.max_latency_cycles =
        std::max(exchange.max_latency_cycles, exchange.min_latency_cycles);
    return machine;
  }

  /// Plans stay fixed between these calls, so that times are smooth in the keys.
  void plan_for(const std::vector<Unknown>& unknowns) {
    const Machine machine = machine_with(unknowns);
    probes_.clear();
    for (const Observation& observation : observations_) {
      probes_.push_back(observation.build(machine));
    }
  }

  double error(const std::vector<Unknown>& unknowns) const {
    const std::vector<double> all = ratios(unknowns);
    double squares = 0;
    for (const double ratio : all) squares += (ratio - 1) * (ratio - 1);
    return std::sqrt(squares / static_cast<double>(all.size()));
  }

  /// Equations in each key's next value over its scale.
  std::vector<Equation> linearise(const std::vector<Unknown>& unknowns) const {
    const std::vector<double> here = ratios(unknowns);
    std::vector<Equation> equations;
    for (const double ratio : here) equations.push_back({.target = 1 - ratio});
    for (size_t k = 0; k < unknowns.size(); ++k) {
      const Unknown& unknown = unknowns[k];
      const double share = kDifferenceShare * unknown.scale();
      const double step = unknown.whole ? std::ceil(share) : share;
      std::vector<Unknown> moved = unknowns;
      moved[k].value += step;
      const std::vector<double> there = ratios(moved);
      for (size_t row = 0; row < here.size(); ++row) {
        const double slope = (there[row] - here[row]) / step;
        equations[row].factors.push_back(slope * unknown.scale());
        equations[row].target += slope * unknown.value;
      }
    }
    return equations;
  }

  /// A step at most halves or triples a key, since times are not linear in rates.
  void descend(std::vector<Unknown>& unknowns) const {
    for (int iteration = 0; iteration < kMostIterations; ++iteration) {
      std::vector<Bounds> bounds;
      for (const Unknown& unknown : unknowns) {
        const double now = unknown.value / unknown.scale();
        const double least =
            unknown.least > 0 ? std::max(now / 2, unknown.least / unknown.scale()) : 0;
        bounds.push_back(unknown.frozen ? Bounds{now, now} : Bounds{least, 3});
      }
      const std::vector<double> next = least_squares(linearise(unknowns), bounds, kPull);
      double change = 0;
      for (size_t k = 0; k < unknowns.size(); ++k) {
        Unknown& unknown = unknowns[k];
        const double exact = next[k] * unknown.scale();
        const double value =
            unknown.whole ? std::round(exact) : std::stod(fmt::format("{:.5g}", exact));
        change = std::max(change, std::abs(value - unknown.value) / unknown.scale());
        unknown.value = value;
      }
      if (change < kConverged) break;
    }
  }

 private:
  /// Simulated over measured, for each timing.
  std::vector<double> ratios(const std::vector<Unknown>& unknowns) const {
    const Machine machine = machine_with(unknowns);
    std::vector<double> ratios;
    for (size_t k = 0; k < probes_.size(); ++k) {
      if (progress_) progress_("Timing the rows", static_cast<double>(k) / probes_.size());
      const auto simulated = static_cast<double>(probes_[k].cycles(machine));
      for (const double cycles : observations_[k].cycles) ratios.push_back(simulated / cycles);
      for (const double seconds : observations_[k].seconds) {
        ratios.push_back(simulated / machine.clock_hz / seconds);
      }
    }
    return ratios;
  }

  const Machine& start_;
  const std::vector<Observation>& observations_;
  const Progress& progress_;
  std::vector<Probe> probes_;
};

}  // namespace

MachineFit fit_machine(const Machine& start, std::vector<std::string> keys,
                       const std::vector<Observation>& observations, const Progress& progress) {
  if (keys.empty()) {
    keys = {"tile.launch_cycles",          "sync.cycles",
            "exchange.instruction_cycles", "exchange.min_latency_cycles",
            "exchange.max_latency_cycles", "host.latency_seconds",
            "host.bytes_per_second"};
  }
  std::vector<Unknown> initial;
  for (const std::string& key : keys) {
    require(std::ranges::count(keys, key) == 1, "{} is to be fitted twice", key);
    initial.push_back(unknown_of(start, key));
  }
  Fitter fitter(start, observations, progress);
  fitter.plan_for(initial);
  MachineFit fit{.error_before = fitter.error(initial)};
  std::vector<Unknown> unknowns = initial;
  fitter.descend(unknowns);
  for (Unknown& unknown : unknowns) unknown.frozen = unknown.whole && unknown.value < kCoarse;
  fitter.plan_for(unknowns);
  fitter.descend(unknowns);

  const std::vector<double> errors = standard_errors(fitter.linearise(unknowns), keys.size(),
                                                     std::max(kLeastNoise, fitter.error(unknowns)));
  for (size_t k = 0; k < keys.size(); ++k) {
    const bool determined = errors[k] <= kDetermined;
    if (!determined) unknowns[k] = initial[k];
    fit.keys.push_back({keys[k], initial[k].value, unknowns[k].value,
                        determined ? std::optional(errors[k]) : std::nullopt});
  }
  fitter.plan_for(unknowns);
  fit.machine = fitter.machine_with(unknowns);
  fit.error_after = fitter.error(unknowns);
  return fit;
}

std::string describe(const MachineFit& fit) {
  std::string text = fmt::format("{:<36}{:>12}{:>12}  Standard error\n", "Key", "Before", "After");
  for (const auto& [key, before, after, error] : fit.keys) {
    text += fmt::format("{:<36}{:>12.5g}{:>12.5g}  {}\n", key, before, after,
                        error ? fmt::format("{:.1f}%", 100 * *error) : "not determined, so kept");
  }
  return text + fmt::format("\nRoot mean square error: {:.1f}% before, {:.1f}% after\n",
                            100 * fit.error_before, 100 * fit.error_after);
}

}  // namespace quiltsim
