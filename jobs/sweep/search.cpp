#include "jobs/sweep/search.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace quiltsim {
namespace {

constexpr size_t kCandidates = 2048;
/// Samples of that size in which to look for a design within the limits, before giving up.
constexpr int kMostSamples = 16;
/// The surrogate's work is cubic in its trials.
constexpr size_t kMostModelled = 160;
constexpr size_t kCentres = 4;

double normal_below(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

double expected_gain(Surrogate::Belief belief, double best) {
  const double deviation = std::max(belief.deviation, 1e-9);
  const double z = (best - belief.mean) / deviation;
  return deviation * (z * normal_below(z) + std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi));
}

double squared_distance(const SearchSpace& space, const Design& left, const Design& right) {
  double sum = 0;
  for (size_t k = 0; k < space.size(); ++k) {
    const std::vector<double>& at = space[k].positions;
    sum += at.empty() ? left[k] != right[k] : std::pow(at[left[k]] - at[right[k]], 2);
  }
  return sum;
}

/// The best half, and every few of the others.
void keep_informative(std::vector<Trial>& sorted) {
  if (sorted.size() <= kMostModelled) return;
  constexpr size_t kHalf = kMostModelled / 2;
  const std::vector<Trial> rest(sorted.begin() + kHalf, sorted.end());
  sorted.resize(kHalf);
  for (size_t k = 0; k < kHalf; ++k) sorted.push_back(rest[k * rest.size() / kHalf]);
}

}  // namespace

Search::Search(SearchSpace space, SearchSettings settings,
               std::function<bool(const Design&)> admits)
    : space_(std::move(space)),
      settings_(settings),
      admits_(std::move(admits)),
      random_(settings.seed) {}

bool Search::is_open(const Design& design) {
  if (taken_.contains(design)) return false;
  const auto [entry, is_new] = admitted_.try_emplace(design);
  if (is_new) entry->second = admits_(design);
  return entry->second;
}

Design Search::random_design() {
  Design design;
  for (const SearchAxis& axis : space_) design.push_back(random_() % axis.choices);
  return design;
}

std::vector<Design> Search::candidates(const std::vector<Design>& centres) {
  double size = 1;
  for (const SearchAxis& axis : space_) size *= axis.choices;
  std::vector<Design> designs;
  std::set<Design> seen;
  const auto add = [&](const Design& design) {
    if (seen.insert(design).second) designs.push_back(design);
  };
  while (designs.size() < std::min<double>(size, kCandidates)) add(random_design());
  for (size_t k = 0; size > kCandidates && !centres.empty() && k < kCandidates; ++k) {
    // Moves on a few axes, by steps of every size.
    Design design = centres[k % centres.size()];
    for (size_t moves = 1 + random_() % 3; moves > 0; --moves) {
      const size_t axis = random_() % space_.size();
      const size_t choices = space_[axis].choices;
      const size_t reach = std::max<size_t>(1, choices >> random_() % 6);
      const size_t moved = design[axis] + random_() % (2 * reach + 1);
      design[axis] = std::min(std::max(moved, reach) - reach, choices - 1);
    }
    add(design);
  }
  return designs;
}

std::vector<Design> Search::spread(int64_t count) {
  constexpr size_t kRivals = 4;
  std::vector<Design> round, rivals;
  const auto room = [&](const Design& design) {
    double least = INFINITY;
    for (const Design& other : taken_)
      least = std::min(least, squared_distance(space_, design, other));
    return static_cast<float>(least);
  };
  const auto take_the_farthest = [&] {
    taken_.insert(round.emplace_back(std::ranges::max(rivals, {}, room)));
    rivals.clear();
  };
  for (int sample = 0; sample < kMostSamples && std::ssize(round) < count; ++sample) {
    for (const Design& design : candidates({})) {
      if (std::ssize(round) == count) break;
      if (is_open(design)) rivals.push_back(design);
      if (rivals.size() == kRivals) take_the_farthest();
    }
    if (!rivals.empty()) take_the_farthest();
  }
  return round;
}

std::vector<Design> Search::promising(std::vector<Trial> trials, int64_t count) {
  std::ranges::stable_sort(trials, {}, [](const Trial& trial) {
    return std::pair(!trial.ok, trial.objective.value_or(INFINITY));
  });
  keep_informative(trials);
  std::vector<Design> all, scored, centres;
  std::vector<double> verdicts, logarithms;
  for (const auto& [design, objective, ok] : trials) {
    all.push_back(design);
    verdicts.push_back(ok ? 1 : -1);
    if (ok && centres.size() < kCentres) centres.push_back(design);
    if (!objective) continue;
    scored.push_back(design);
    logarithms.push_back(std::log(*objective));
  }
  Surrogate objective(space_, scored, logarithms);
  const Surrogate verdict(space_, all, verdicts);
  double best = logarithms[0];

  // Single precision keeps the last bits, which differ between computers, from ordering designs.
  std::multimap<float, std::pair<Design, double>, std::greater<>> ranking;
  const auto worth = [&](const Design& design, double chance) {
    return static_cast<float>(chance * expected_gain(objective.at(design), best));
  };
  for (const Design& design : candidates(centres)) {
    const auto [mean, deviation] = verdict.at(design);
    const double chance = normal_below(mean / std::max(deviation, 1e-9));
    ranking.insert({worth(design, chance), {design, chance}});
  }
  // Taking a design only lowers the worth of the others, so only the leader needs a second look.
  std::vector<Design> round;
  while (!ranking.empty() && std::ssize(round) < count) {
    auto leader = ranking.extract(ranking.begin());
    const auto& [design, chance] = leader.mapped();
    if (!is_open(design)) continue;
    leader.key() = worth(design, chance);
    if (!ranking.empty() && leader.key() < ranking.begin()->first) {
      ranking.insert(std::move(leader));
      continue;
    }
    taken_.insert(round.emplace_back(design));
    if (chance > 0.5) best = std::min(best, objective.at(design).mean);
    objective.assume(design);
  }
  return round;
}

std::vector<Design> Search::next_round(const std::vector<Trial>& trials) {
  const int64_t left = settings_.budget - std::ssize(trials);
  const int64_t count = std::min(left, settings_.batch);
  if (trials.empty()) return spread(std::max(count, left / 4));
  std::vector<Design> round;
  if (count > 0 && std::ranges::any_of(trials, &Trial::ok)) round = promising(trials, count);
  return round.empty() ? spread(count) : round;
}

}  // namespace quiltsim
