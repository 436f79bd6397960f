#include "jobs/calibrate/fit_machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quiltsim {
namespace {

constexpr int kMostRounds = 12;
/// Plans change with the keys, so the error does not fall smoothly to its end.
constexpr int kMostSetbacks = 2;
/// A step that moves the timings by less than this share is not worth a round.
constexpr double kConverged = 5e-4;
/// Timings are never trusted to be better than this, however well they fit.
constexpr double kLeastNoise = 0.01;
/// A key keeps its value if doubling it would move the timings by less than this.
constexpr double kUnfelt = 0.003;
/// Of the error that a step removes.
constexpr double kTangentError = 0.3;
/// Rounding a whole number below this matters, so the other keys are fitted again around it.
constexpr double kCoarse = 32;
constexpr double kPoorFit = 0.1;

using Numbers = std::vector<double>;

double root_mean_square(const Numbers& ratios, const Numbers& around) {
  double squares = 0;
  for (size_t k = 0; k < ratios.size(); ++k) squares += std::pow(ratios[k] - around[k], 2);
  return std::sqrt(squares / ratios.size());
}

double error_of(const Numbers& ratios) {
  return root_mean_square(ratios, Numbers(ratios.size(), 1));
}

/// The timings of all observations at one set of values, as linear functions of the unknowns.
struct Tangent {
  Unknowns unknowns;
  Numbers ratios;
  std::vector<Equation> slopes;

  Numbers predict(const Unknowns& moved) const {
    Numbers predicted = ratios;
    for (size_t row = 0; row < ratios.size(); ++row) {
      for (size_t k = 0; k < moved.size(); ++k) {
        predicted[row] += slopes[row].factors[k] * (moved[k].position() - unknowns[k].position());
      }
    }
    return predicted;
  }

  /// In the next positions. A row that is far too short is scaled up, or it would hardly pull.
  std::vector<Equation> linearised() const {
    std::vector<Equation> equations = slopes;
    for (size_t row = 0; row < ratios.size(); ++row) {
      auto& [factors, target] = equations[row];
      const double weight = 0.5 / std::clamp(ratios[row], 1e-3, 0.5);
      target = weight * (1 - ratios[row]);
      for (size_t k = 0; k < factors.size(); ++k) {
        factors[k] *= weight;
        target += factors[k] * unknowns[k].position();
      }
    }
    return equations;
  }

  Unknowns solve(double noise) const {
    std::vector<Equation> equations = linearised();
    std::vector<Bounds> bounds;
    for (size_t k = 0; k < unknowns.size(); ++k) {
      const double at = unknowns[k].position();
      double squares = 0;
      for (const Equation& equation : equations) squares += std::pow(equation.factors[k], 2);
      const bool felt = std::sqrt(squares) * std::max(1.0, unknowns[k].size()) >= kUnfelt;
      // The pull to the first value settles only what the timings leave free. It is on the
      // logarithm of a rise, so that it does not hold back a key that is far off.
      const double pull = noise / kPriorSpread * (at > 1.01 ? std::log(at) / (at - 1) : 1);
      equations.push_back({Numbers(unknowns.size()), pull});
      equations.back().factors[k] = pull;
      bounds.push_back(felt ? Bounds{unknowns[k].lowest_position(), unknowns[k].highest_position()}
                            : Bounds{at, at});
    }
    Unknowns next = unknowns;
    for (int pass = 0; pass < 2; ++pass) {
      const Numbers positions = least_squares(equations, bounds, 0);
      for (size_t k = 0; k < next.size(); ++k) {
        next[k].move_to(positions[k]);
        if (next[k].whole && next[k].value < kCoarse)
          bounds[k] = {next[k].position(), next[k].position()};
      }
    }
    return next;
  }

  /// What no values of the keys explain.
  double noise() const { return std::max(kLeastNoise, error_of(predict(solve(kLeastNoise)))); }
};

class Fitter {
 public:
  Fitter(const Machine& start, const std::vector<Observation>& observations,
         const Progress& progress)
      : start_(start), observations_(observations), progress_(progress) {}

  /// Plans and times every observation. Slopes take a simulation for each key, so a row keeps those
  /// of `earlier` if they foretold it well.
  Tangent tangent_at(const Unknowns& unknowns, const Tangent* earlier) {
    const std::string activity = earlier
                                     ? fmt::format("Round {}, from an error of {:.2f}%:", ++round_,
                                                   100 * error_of(earlier->ratios))
                                     : "Timing the rows:";
    const Machine machine = machine_with(start_, unknowns);
    const Numbers foretold = earlier ? earlier->predict(unknowns) : Numbers();
    Tangent tangent = {unknowns};
    for (size_t k = 0; k < observations_.size(); ++k) {
      if (progress_) progress_(activity, static_cast<double>(k) / observations_.size());
      const Observation& observation = observations_[k];
      const Probe probe = observation.build(machine);
      const Numbers ratios = ratios_of(observation, probe, machine);
      const size_t first = tangent.ratios.size();
      tangent.ratios.insert(tangent.ratios.end(), ratios.begin(), ratios.end());
      if (earlier && std::abs(ratios[0] - foretold[first]) <= kLeastNoise) {
        std::copy_n(earlier->slopes.begin() + first, ratios.size(),
                    std::back_inserter(tangent.slopes));
      } else {
        std::ranges::move(slopes_of(observation, probe, start_, unknowns, ratios),
                          std::back_inserter(tangent.slopes));
      }
    }
    return tangent;
  }

  Tangent descend(Tangent now) {
    Tangent best = now;
    for (int setbacks = 0; round_ < kMostRounds && setbacks < kMostSetbacks;) {
      // Far from the fit, the tangent's own error would pass for evidence about the keys.
      const Unknowns next =
          now.solve(std::max(now.noise(), kTangentError * std::min(1.0, error_of(now.ratios))));
      if (root_mean_square(now.predict(next), now.ratios) < kConverged) break;
      now = tangent_at(next, &now);
      if (error_of(now.ratios) > error_of(best.ratios) - kConverged) ++setbacks;
      if (error_of(now.ratios) < error_of(best.ratios)) best = now;
    }
    return best;
  }

 private:
  const Machine& start_;
  const std::vector<Observation>& observations_;
  const Progress& progress_;
  int round_ = 0;
};

std::string text_of(const Advice& advice) {
  const std::string row = fmt::format(
      "{},{}", advice.benchmark, advice.benchmark == "sync" ? "" : std::to_string(advice.size));
  if (advice.keys.empty()) return fmt::format("  {:<22}with those below\n", row);
  return fmt::format("  {:<22}{}\n", row, fmt::join(advice.keys, ", "));
}

}  // namespace

MachineFit fit_machine(const Machine& start, std::vector<std::string> keys,
                       const std::vector<Observation>& observations, const Progress& progress) {
  if (keys.empty()) {
    keys = {"tile.launch_cycles",          "sync.cycles",
            "exchange.instruction_cycles", "exchange.min_latency_cycles",
            "exchange.max_latency_cycles", "host.latency_seconds",
            "host.bytes_per_second"};
  }
  Unknowns unknowns;
  for (const std::string& key : keys) {
    require(std::ranges::count(keys, key) == 1, "{} is to be fitted twice", key);
    unknowns.emplace_back(start, key);
  }
  Fitter fitter(start, observations, progress);
  const Tangent before = fitter.tangent_at(unknowns, nullptr);
  const Tangent after = fitter.descend(before);
  if (progress) progress("Finding what the timings determine:", 0);
  MachineFit fit = {machine_with(start, after.unknowns), after.unknowns,
                    certainty_of(start, after.unknowns, after.slopes,
                                 std::max(kLeastNoise, error_of(after.ratios)))};
  for (Unknown& key : fit.keys) key.value = Unknown(fit.machine, key.key).value;
  for (const Observation& observation : observations) {
    for (const bool in_seconds : {false, true}) {
      for (const double measured : in_seconds ? observation.seconds : observation.cycles) {
        const size_t row = fit.rows.size();
        fit.rows.push_back({observation.name, measured, measured * before.ratios[row],
                            measured * after.ratios[row], in_seconds});
      }
    }
  }
  return fit;
}

std::string verdict_on(const MachineFit& fit, size_t key) {
  if (const std::optional<double> error = fit.certainty.errors[key])
    return fmt::format("{:.1f}%", 100 * *error);
  return fit.keys[key].value == fit.keys[key].first ? "not determined, so kept"
                                                    : "not determined alone";
}

std::string describe(const MachineFit& fit) {
  std::string text = fmt::format("{:<36}{:>12}{:>12}  Standard error\n", "Key", "Before", "After");
  for (size_t k = 0; k < fit.keys.size(); ++k) {
    const Unknown& key = fit.keys[k];
    text += fmt::format("{:<36}{:>12.5g}{:>12.5g}  {}\n", key.key, key.first, key.value,
                        verdict_on(fit, k));
  }
  const auto& [errors, combinations, advice] = fit.certainty;
  if (!combinations.empty()) {
    text += fmt::format("\nThe timings determine these sums, but not their parts:\n  {}\n",
                        fmt::join(combinations, "\n  "));
  }
  if (!advice.empty())
    text += fmt::format("\nTo separate the rest, time these too:\n  {:<22}determines\n",
                        "benchmark,size");
  for (const Advice& row : advice) text += text_of(row);
  Numbers before, after;
  for (const FittedRow& row : fit.rows) {
    before.push_back(row.before / row.measured);
    after.push_back(row.after / row.measured);
  }
  if (error_of(after) > kPoorFit)
    text += "\nThese keys cannot explain the timings. Check their units, or --fit others.\n";
  return text + fmt::format("\nRoot mean square error: {:.1f}% before, {:.1f}% after\n",
                            100 * error_of(before), 100 * error_of(after));
}

}  // namespace quiltsim
