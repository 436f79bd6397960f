#include "jobs/calibrate/fit_costs.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "compiler/driver/compile.h"
#include "jobs/calibrate/least_squares.h"
#include "jobs/calibrate/sample_graphs.h"
#include "simulator/simulate.h"

namespace quiltsim {
namespace {

constexpr int64_t kHeldOutEvery = 4;
constexpr int64_t kProgramsAtOnce = 16;
/// A coefficient is determined if this much scatter among ops leaves it within `kDetermined`.
constexpr double kScatter = 0.03;
constexpr double kDetermined = 0.1;
/// Doubling a coefficient must save as much as one op that is wrong by this share.
constexpr double kPrior = 0.3;
constexpr double kLargestFactor = 100;

void add_samples(std::vector<CostSample>& samples, const Program& program) {
  const Timing timing = simulate(program, program.machine, {}).timing;
  for (RowId id(0); program.rows.contains(id); ++id.value) {
    const CycleSplit& split = timing.rows[id];
    if (split.total() == 0 || split.off_chip > 0) continue;
    CostSample sample{.cycles = static_cast<double>(split.total())};
    for (const CostTerm& term : program.rows[id].terms) {
      for (size_t k = 0; k < kFeatures; ++k) {
        if (name_of(static_cast<Feature>(k)) == term.name) sample.features.values[k] = term.amount;
      }
    }
    samples.push_back(sample);
  }
}

std::string errors_of(const CostModel& costs, const std::vector<CostSample>& samples) {
  double cycles = 0, difference = 0, distance = 0, squares = 0;
  for (const CostSample& sample : samples) {
    const double error = costs.cycles(sample.features) - sample.cycles;
    cycles += sample.cycles;
    difference += error;
    distance += std::abs(error);
    squares += std::pow(error / sample.cycles, 2);
  }
  return fmt::format("{:+.1f}% in total, {:.1f}% by op, {:.1f}% root mean square",
                     100 * difference / cycles, 100 * distance / cycles,
                     100 * std::sqrt(squares / static_cast<double>(samples.size())));
}

}  // namespace

CostSamples sample_costs(const Machine& machine, int64_t programs, const Progress& progress) {
  CostSamples samples;
  for (int64_t first = 0; first < programs; first += kProgramsAtOnce) {
    if (progress) progress("Sampling", static_cast<double>(first) / programs);
    std::vector<Program> batch(std::min(kProgramsAtOnce, programs - first));
    tbb::parallel_for(size_t{0}, batch.size(), [&](size_t k) {
      batch[k] = compile(sample_graph(machine, first + k), machine, {});
    });
    // SystemC runs one simulation at a time.
    for (size_t k = 0; k < batch.size(); ++k) {
      if (batch[k].chips[0].memory.peak() > machine.tile.sram_bytes) continue;
      add_samples(k % kHeldOutEvery == 0 ? samples.held_out : samples.fitted, batch[k]);
    }
  }
  if (samples.fitted.empty() || samples.held_out.empty()) {
    throw DoesNotFit("too few of the sample programs fit this machine's SRAM");
  }
  return samples;
}

CostFit fit_costs(const std::vector<CostSample>& samples) {
  CostFit fit;
  auto& coefficients = fit.costs.coefficients.values;
  std::vector<Equation> equations;
  for (const auto& [features, cycles] : samples) {
    Equation& equation = equations.emplace_back(Equation{.target = 1});
    for (size_t k = 0; k < kFeatures; ++k) {
      equation.factors.push_back(features.values[k] * coefficients[k] / cycles);
    }
  }
  const std::vector<double> errors = standard_errors(equations, kFeatures, kScatter);
  std::vector<Bounds> bounds(kFeatures, {0, kLargestFactor});
  for (size_t k = 0; k < kFeatures; ++k) {
    if (errors[k] <= kDetermined) continue;
    bounds[k] = {1, 1};
    fit.undetermined.push_back(static_cast<Feature>(k));
  }
  const std::vector<double> factors = least_squares(equations, bounds, kPrior * kPrior);
  constexpr double kDigits = 1e4;
  for (size_t k = 0; k < kFeatures; ++k) {
    coefficients[k] = std::round(coefficients[k] * factors[k] * kDigits) / kDigits;
  }
  return fit;
}

std::string describe(const CostFit& fit, const CostSamples& samples) {
  const CostModel defaults;
  std::string text = fmt::format("{:<20}{:>10}{:>10}\n", "Coefficient", "Default", "Fitted");
  for (size_t k = 0; k < kFeatures; ++k) {
    const auto feature = static_cast<Feature>(k);
    text += fmt::format("{:<20}{:>10.4g}{:>10.4g}{}\n", name_of(feature),
                        defaults.coefficients[feature], fit.costs.coefficients[feature],
                        std::ranges::count(fit.undetermined, feature) ? "  not determined" : "");
  }
  return text + fmt::format(
                    "\nFitted to {} ops. Error on {} ops of other programs:\n"
                    "  before  {}\n  after   {}\n",
                    samples.fitted.size(), samples.held_out.size(),
                    errors_of(defaults, samples.held_out), errors_of(fit.costs, samples.held_out));
}

}  // namespace quiltsim
