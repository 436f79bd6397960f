#include "jobs/calibrate/least_squares.h"

#include <nlopt.h>

#include <Eigen/Cholesky>
#include <algorithm>
#include <memory>

#include "target/error.h"

namespace quiltsim {
namespace {

using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;

/// The objective is x' gram x / 2 - moment' x.
struct NormalEquations {
  NormalEquations(const std::vector<Equation>& equations, Eigen::Index size, double pull)
      : gram(pull * Matrix::Identity(size, size)), moment(Vector::Constant(size, pull)) {
    for (const auto& [factors, target] : equations) {
      const Eigen::Map<const Vector> row(factors.data(), size);
      gram.noalias() += row * row.transpose();
      moment += target * row;
    }
  }

  Matrix gram;
  Vector moment;
};

double objective(unsigned size, const double* point, double* gradient, void* data) {
  const auto& [gram, moment] = *static_cast<const NormalEquations*>(data);
  const Eigen::Map<const Vector> x(point, size);
  const Vector product = gram * x;
  if (gradient != nullptr) Eigen::Map<Vector>(gradient, size) = product - moment;
  return x.dot(product / 2 - moment);
}

}  // namespace

std::vector<double> least_squares(const std::vector<Equation>& equations,
                                  const std::vector<Bounds>& bounds, double pull) {
  constexpr int kMostEvaluations = 10'000;
  NormalEquations normal(equations, std::ssize(bounds), pull);
  const std::unique_ptr<nlopt_opt_s, decltype(&nlopt_destroy)> solver(
      nlopt_create(NLOPT_LD_SLSQP, bounds.size()), nlopt_destroy);
  std::vector<double> x;
  for (int k = 0; k < std::ssize(bounds); ++k) {
    nlopt_set_lower_bound(solver.get(), k, bounds[k].least);
    nlopt_set_upper_bound(solver.get(), k, bounds[k].most);
    x.push_back(std::clamp(1.0, bounds[k].least, bounds[k].most));
  }
  nlopt_set_min_objective(solver.get(), objective, &normal);
  nlopt_set_xtol_abs1(solver.get(), 1e-10);
  nlopt_set_maxeval(solver.get(), kMostEvaluations);
  double value = 0;
  const nlopt_result result = nlopt_optimize(solver.get(), x.data(), &value);
  ensure(result > 0 || result == NLOPT_ROUNDOFF_LIMITED, "the least-squares solver gave status {}",
         static_cast<int>(result));
  return x;
}

std::vector<double> standard_errors(const std::vector<Equation>& equations, size_t unknowns,
                                    double noise) {
  constexpr double kKeepsInvertible = 1e-9;
  const auto size = static_cast<Eigen::Index>(unknowns);
  const Eigen::LLT<Matrix> factors(NormalEquations(equations, size, kKeepsInvertible).gram);
  std::vector<double> errors;
  for (Eigen::Index k = 0; k < size; ++k) {
    const Vector column = factors.solve(Vector::Unit(size, k));
    errors.push_back(noise * std::sqrt(column[k]));
  }
  return errors;
}

}  // namespace quiltsim
