#include "jobs/calibrate/certainty.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace quiltsim {
namespace {

constexpr double kDetermined = 0.15;
/// A term with less than this share of the leading one's weight is left out of a combination.
constexpr double kSmallTerm = 0.05;

/// In shares of each key's fitted value.
std::vector<Equation> relative(std::vector<Equation> slopes, const Unknowns& unknowns) {
  for (Equation& slope : slopes) {
    for (size_t k = 0; k < unknowns.size(); ++k) slope.factors[k] *= unknowns[k].size();
  }
  return slopes;
}

std::string text_of(const std::vector<double>& weights, const Unknowns& unknowns) {
  const auto size = [](const Unknown& unknown) {
    return unknown.is_rate     ? 1 / unknown.value
           : unknown.value > 0 ? unknown.value
           : unknown.whole     ? 1
                               : 1e-6;
  };
  const size_t lead = std::ranges::find(weights, 1.0) - weights.begin();
  std::vector<size_t> order = {lead};
  for (size_t k = 0; k < weights.size(); ++k) {
    if (k != lead && std::abs(weights[k]) >= kSmallTerm) order.push_back(k);
  }
  std::string text;
  double sum = 0;
  for (const size_t k : order) {
    const Unknown& unknown = unknowns[k];
    const double factor =
        std::stod(fmt::format("{:.3g}", weights[k] * size(unknowns[lead]) / size(unknown)));
    sum += unknown.is_rate ? factor / unknown.value : factor * unknown.value;
    if (k != lead) text += factor < 0 ? " - " : " + ";
    if (k != lead || unknown.is_rate)
      text += fmt::format("{:g} {} ", std::abs(factor), unknown.is_rate ? '/' : 'x');
    text += unknown.key;
  }
  return fmt::format("{} = {:.4g}", text, sum);
}

struct Candidate {
  Advice advice;
  Equation slope;
};

std::vector<Candidate> candidates_for(const Machine& start, const Unknowns& unknowns) {
  const Machine machine = machine_with(start, unknowns);
  const int64_t words = std::min<int64_t>(100'000, machine.tile.sram_bytes / kWordBytes / 2);
  std::vector<Advice> rows = {{"sync"},
                              {"matrix", 16},
                              {"matrix", 2048},
                              {"wire", 1},
                              {"wire", machine.tiles - 1},
                              {"gather", std::min<int64_t>(machine.tiles, 256)},
                              {"transfer", words},
                              {"host", 1},
                              {"host", words}};
  if (std::ranges::any_of(unknowns,
                          [](const Unknown& one) { return one.key.starts_with("link."); })) {
    rows.insert(rows.end(), {{"link", 1}, {"link", 8}, {"link-transfer", words}});
  }
  std::vector<Candidate> candidates;
  for (const Advice& row : rows) {
    try {
      const Probe probe = benchmark(row.benchmark, row.size, machine);
      const Observation timed = {
          .seconds = {std::max<Cycles>(1, probe.cycles(machine)) / machine.clock_hz}};
      const auto slopes =
          slopes_of(timed, probe, start, unknowns, ratios_of(timed, probe, machine));
      candidates.push_back({row, relative(slopes, unknowns)[0]});
    } catch (const InputError&) {
      continue;  // The machine is too small for it.
    } catch (const DoesNotFit&) {
      continue;
    }
  }
  return candidates;
}

/// Greedily, the benchmarks that most narrow the keys that are open.
std::vector<Advice> advice_for(const Machine& start, const Unknowns& unknowns,
                               std::vector<Equation> equations, double noise) {
  constexpr double kWorthwhile = 0.5;
  const auto errors_with = [&](const Equation& more) {
    std::vector<Equation> all = equations;
    all.push_back(more);
    return standard_errors(all, unknowns.size(), noise);
  };
  const auto doubt = [](const std::vector<double>& errors) {
    double sum = 0;
    for (const double error : errors) sum += std::log(std::max(error / kDetermined, 0.5));
    return sum;
  };
  std::vector<Candidate> candidates = candidates_for(start, unknowns);
  std::vector<double> errors = standard_errors(equations, unknowns.size(), noise);
  std::vector<Advice> advice;
  while (!candidates.empty() && std::ranges::max(errors) > kDetermined) {
    const auto best = std::ranges::min_element(
        candidates, {}, [&](const Candidate& one) { return doubt(errors_with(one.slope)); });
    const std::vector<double> narrower = errors_with(best->slope);
    if (doubt(narrower) > doubt(errors) - kWorthwhile) break;
    advice.push_back(best->advice);
    for (size_t k = 0; k < errors.size(); ++k) {
      if (errors[k] > kDetermined && narrower[k] <= kDetermined)
        advice.back().keys.push_back(unknowns[k].key);
    }
    equations.push_back(best->slope);
    errors = narrower;
    candidates.erase(best);
  }
  while (!advice.empty() && advice.back().keys.empty()) advice.pop_back();
  return advice;
}

}  // namespace

Certainty certainty_of(const Machine& start, const Unknowns& unknowns,
                       const std::vector<Equation>& slopes, double noise) {
  std::vector<Equation> equations = relative(slopes, unknowns);
  for (size_t k = 0; k < unknowns.size(); ++k) {
    equations.push_back({std::vector<double>(unknowns.size())});
    equations.back().factors[k] = noise / kPriorSpread;
  }
  Certainty certainty;
  std::vector<size_t> open;
  for (const double error : standard_errors(equations, unknowns.size(), noise)) {
    if (error > kDetermined) open.push_back(certainty.errors.size());
    certainty.errors.push_back(error > kDetermined ? std::nullopt : std::optional(error));
  }
  if (open.empty()) return certainty;
  for (const auto& weights : determined_sums(equations, open, kDetermined / noise)) {
    certainty.combinations.push_back(text_of(weights, unknowns));
  }
  certainty.advice = advice_for(start, unknowns, equations, noise);
  return certainty;
}

}  // namespace quiltsim
