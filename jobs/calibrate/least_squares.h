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

/// The sums of the `open` unknowns whose standard error is at most `limit` times the noise. Each
/// has a weight for every unknown: 1 for one that leads it, and 0 for those that lead the others.
std::vector<std::vector<double>> determined_sums(const std::vector<Equation>& equations,
                                                 const std::vector<std::size_t>& open,
                                                 double limit);

}  // namespace quiltsim
