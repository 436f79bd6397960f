#include "jobs/sweep/surrogate.h"

#include <Eigen/Cholesky>
#include <cmath>

namespace quiltsim {
namespace {

using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;

/// The planner's choices make results rough, by about this share of their variance.
constexpr double kRoughness = 1e-3;
/// In lengths of an axis. Choosing among a few keeps rounding errors from changing a search.
constexpr double kLengths[] = {0.35, 0.7, 1.4, 2.8, 5.6};
constexpr double kUsualLength = 1.4;

}  // namespace

struct Surrogate::Model {
  /// Matérn's, with a smoothness of 5/2.
  double correlation(const Design& left, const Design& right) const {
    double squares = 0;
    for (size_t k = 0; k < space.size(); ++k) {
      if (left[k] == right[k]) continue;
      const std::vector<double>& at = space[k].positions;
      const double distance = (at.empty() ? 1 : at[left[k]] - at[right[k]]) / lengths[k];
      squares += 5 * distance * distance;
    }
    const double root = std::sqrt(squares);
    return (1 + root + squares / 3) * std::exp(-root);
  }

  Vector correlations(const Design& design) const {
    Vector column(designs.size());
    for (Eigen::Index k = 0; k < column.size(); ++k) column[k] = correlation(design, designs[k]);
    return column;
  }

  void factorise() {
    Matrix matrix(designs.size(), designs.size());
    for (Eigen::Index k = 0; k < matrix.cols(); ++k) matrix.col(k) = correlations(designs[k]);
    matrix.diagonal().array() += kRoughness;
    factors.compute(matrix);
  }

  Vector solved(const Vector& right) const { return factors.solve(right); }

  /// Fits the mean and the variance to the lengths. Gives minus the logarithm of their posterior.
  double fit() {
    constexpr double kLeastVariance = 1e-12;
    factorise();
    const Vector ones = Vector::Ones(values.size());
    const Vector shares = solved(ones);
    mean = shares.dot(values) / shares.sum();
    const Vector centred = values - mean * ones;
    weights = solved(centred);
    variance = std::max(kLeastVariance, centred.dot(weights) / values.size());
    double cost = values.size() * std::log(variance) / 2;
    for (Eigen::Index k = 0; k < values.size(); ++k) cost += std::log(factors.matrixLLT()(k, k));
    for (const double length : lengths) cost += std::pow(std::log(length / kUsualLength), 2) / 2;
    return cost;
  }

  void choose_lengths() {
    double least = fit();
    for (double& length : lengths) {
      double best = length;
      for (const double trial : kLengths) {
        if (trial == kUsualLength) continue;
        length = trial;
        if (const double cost = fit(); cost < least - 1e-6) {
          least = cost;
          best = trial;
        }
      }
      length = best;
    }
    fit();
  }

  const SearchSpace& space;
  std::vector<Design> designs;  ///< Those with values, then those that are assumed.
  Vector values;
  std::vector<double> lengths;
  Eigen::LLT<Matrix> factors;
  Vector weights;
  double mean = 0;
  double variance = 0;
};

Surrogate::Surrogate(const SearchSpace& space, std::vector<Design> designs,
                     const std::vector<double>& values)
    : model_(new Model{space, std::move(designs),
                       Eigen::Map<const Vector>(values.data(), std::ssize(values)),
                       std::vector(space.size(), kUsualLength), Eigen::LLT<Matrix>()}) {
  model_->choose_lengths();
}

Surrogate::~Surrogate() = default;

Surrogate::Belief Surrogate::at(const Design& design) const {
  const Model& model = *model_;
  const Vector column = model.correlations(design);
  const double unexplained = std::max(0.0, 1 - column.dot(model.solved(column)));
  return {model.mean + column.head(model.weights.size()).dot(model.weights),
          std::sqrt(model.variance * unexplained)};
}

void Surrogate::assume(const Design& design) {
  model_->designs.push_back(design);
  model_->factorise();
}

}  // namespace quiltsim
