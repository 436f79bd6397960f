#include "jobs/calibrate/least_squares.h"

#include <nlopt.h>

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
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

/// Of the unknowns, for targets with a noise of 1.
Matrix covariance(const std::vector<Equation>& equations, size_t unknowns) {
  constexpr double kKeepsInvertible = 1e-9;
  const auto size = static_cast<Eigen::Index>(unknowns);
  const Eigen::LLT<Matrix> factors(NormalEquations(equations, size, kKeepsInvertible).gram);
  Matrix inverse(size, size);
  for (Eigen::Index k = 0; k < size; ++k) inverse.col(k) = factors.solve(Vector::Unit(size, k));
  return inverse;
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
  const Vector errors = noise * covariance(equations, unknowns).diagonal().cwiseSqrt();
  return {errors.begin(), errors.end()};
}

std::vector<std::vector<double>> determined_sums(const std::vector<Equation>& equations,
                                                 const std::vector<size_t>& open, double limit) {
  const size_t unknowns = equations.at(0).factors.size();
  const Matrix of_open = covariance(equations, unknowns)(open, open);
  const Eigen::SelfAdjointEigenSolver<Matrix> axes(of_open);
  const Eigen::Index count = (axes.eigenvalues().array() <= limit * limit).count();
  // Gauss-Jordan elimination spans the same space with sums that are easier to read.
  Matrix sums = axes.eigenvectors().leftCols(count);
  for (Eigen::Index k = 0; k < count; ++k) {
    Eigen::Index lead = 0;
    sums.col(k).cwiseAbs().maxCoeff(&lead);
    const Vector pivot = sums.col(k) / sums(lead, k);
    for (Eigen::Index other = 0; other < count; ++other)
      sums.col(other) -= sums(lead, other) * pivot;
    sums.col(k) = pivot;
  }
  std::vector<std::vector<double>> weights(count, std::vector<double>(unknowns));
  for (Eigen::Index k = 0; k < count; ++k) {
    for (Eigen::Index row = 0; row < sums.rows(); ++row) weights[k][open[row]] = sums(row, k);
  }
  return weights;
}

}  // namespace quiltsim
