#pragma once

#include <cstddef>
#include <vector>

namespace quiltsim {

/// One equation: the sum of `factors` times the unknowns should equal `target`. Callers scale the
/// unknowns so that their prior values are 1, and the equation so that its residual is relative.
struct Equation {
  std::vector<double> factors;
  double target = 0;
};

struct Bounds {
  double least = 0;
  double most = 0;
};

/// Minimises the squared residuals plus `pull` times each unknown's squared distance from 1.
std::vector<double> least_squares(const std::vector<Equation>& equations,
                                  const std::vector<Bounds>& bounds, double pull);

/// Each unknown's standard error if all are fitted together and the targets have this noise. It is
/// huge for one that no equation uses, or that others can stand in for.
std::vector<double> standard_errors(const std::vector<Equation>& equations, std::size_t unknowns,
                                    double noise);

}  // namespace quiltsim
