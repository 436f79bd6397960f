#include "jobs/calibrate/unknowns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "target/machine_keys.h"

namespace quiltsim {
namespace {

/// Long, so that rounding to whole cycles does not blur a slope.
constexpr double kDifferenceShare = 0.25;
/// In one round. Times are not linear in a rate that they hardly depend on yet.
constexpr double kMostChange = 30;

}  // namespace

Unknown::Unknown(const Machine& machine, const std::string& name) : key(name) {
  const std::vector<MachineSetting> settings = settings_of(machine);
  const auto found = std::ranges::find(settings, key, &MachineSetting::key);
  // This refuses the key, and names the nearest.
  if (Machine copy = machine; found == settings.end()) set_key(copy, key, "");
  is_rate =
      key == "clock_hz" || key.ends_with("bytes_per_cycle") || key.ends_with(".bytes_per_second");
  require(is_rate || key.ends_with("cycles") || key.ends_with("seconds") ||
              key.starts_with("tile.slots."),
          "{} cannot be fitted: only times, rates and the clock can", key);
  whole = std::holds_alternative<int64_t>(found->value);
  least = is_rate || (key.starts_with("tile.") && key != "tile.launch_cycles") ? 1 : 0;
  value = first = std::stod(value_text(*found));
}

void Unknown::move_to(double position) {
  const double exact = linear(linear(first) + (position - 1) * unit());
  value = std::max(least, whole ? std::round(exact) : std::stod(fmt::format("{:.5g}", exact)));
  if (std::abs(position - 1) < 1e-6) value = first;
}

double Unknown::lowest_position() const {
  return position() + (is_rate ? size() / kMostChange - size() : (least - value) / unit());
}

double Unknown::highest_position() const {
  return position() + kMostChange * std::max(1.0, size());
}

Machine machine_with(Machine machine, const Unknowns& unknowns) {
  for (const Unknown& unknown : unknowns) {
    try {
      set_key(machine, unknown.key, fmt::format("{}", unknown.value));
    } catch (const InputError& error) {
      refuse("the timings lead to no valid machine; check their units. {}", error.what());
    }
    // The timed chip's clock is its own, and no departure from another's.
    if (unknown.key == "clock_hz") machine.energy.nominal_clock_hz = machine.clock_hz;
  }
  auto& exchange = machine.exchange;
  exchange.max_latency_cycles = std::max(exchange.max_latency_cycles, exchange.min_latency_cycles);
  return machine;
}

std::vector<double> ratios_of(const Observation& observation, const Probe& probe,
                              const Machine& machine) {
  const auto simulated = static_cast<double>(probe.cycles(machine));
  std::vector<double> ratios;
  for (const double cycles : observation.cycles) ratios.push_back(simulated / cycles);
  for (const double seconds : observation.seconds)
    ratios.push_back(simulated / machine.clock_hz / seconds);
  return ratios;
}

std::vector<Equation> slopes_of(const Observation& observation, const Probe& probe,
                                const Machine& start, const Unknowns& unknowns,
                                const std::vector<double>& ratios) {
  std::vector<Equation> slopes(ratios.size());
  for (size_t k = 0; k < unknowns.size(); ++k) {
    Unknowns moved = unknowns;
    Unknown& unknown = moved[k];
    const double step =
        kDifferenceShare * std::max({unknown.value, unknown.is_rate ? 0 : unknown.first, 1e-6});
    unknown.value += unknown.whole ? std::ceil(step) : step;
    const std::vector<double> there = ratios_of(observation, probe, machine_with(start, moved));
    for (size_t row = 0; row < ratios.size(); ++row) {
      slopes[row].factors.push_back((there[row] - ratios[row]) /
                                    (unknown.position() - unknowns[k].position()));
    }
  }
  return slopes;
}

}  // namespace quiltsim
