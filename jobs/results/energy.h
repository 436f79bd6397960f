#pragma once

#include "simulator/simulate.h"

namespace quiltsim {

/// A total by component. docs/machines.md gives each one's formula.
struct Breakdown {
  std::vector<std::pair<std::string_view, double>> parts;

  double total() const;
};

/// Of all the machine's chips.
Breakdown area_mm2(const Machine& machine);

/// The supply that the machine's clock needs, over that of its nominal clock.
double relative_voltage(const Machine& machine);

/// Of all the machine's chips, over a run's `cycles`.
Breakdown energy_joules(const Machine& machine, const Timing& timing);

}  // namespace quiltsim
