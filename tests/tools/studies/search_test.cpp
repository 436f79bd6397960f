#include "jobs/sweep/search.h"

#include <gmock/gmock.h>

#include <cmath>

namespace quiltsim {
namespace {

SearchSpace ordered_space(size_t axes, size_t choices) {
  SearchAxis axis = {choices};
  for (size_t k = 0; k < choices; ++k) axis.positions.push_back(k / (choices - 1.0));
  return {axes, axis};
}

std::vector<Trial> search(const SearchSpace& space, SearchSettings settings,
                          const std::function<bool(const Design&)>& admits,
                          const std::function<std::optional<double>(const Design&)>& objective) {
  Search search(space, settings, admits);
  std::vector<Trial> trials;
  for (auto round = search.next_round({}); !round.empty(); round = search.next_round(trials)) {
    for (const Design& design : round)
      trials.push_back({design, objective(design), objective(design).has_value()});
  }
  return trials;
}

double least_of(const std::vector<Trial>& trials) {
  double least = INFINITY;
  for (const Trial& trial : trials) least = std::min(least, trial.objective.value_or(INFINITY));
  return least;
}

TEST(Search, ComesNearWhatTryingEveryDesignFinds) {
  constexpr size_t kChoices = 6;
  const SearchSpace space = ordered_space(3, kChoices);
  std::mt19937 random(1);
  for (int64_t seed = 0; seed < 4; ++seed) {
    // A time of three parts, of which each falls with one resource and rises with another.
    std::vector<double> weights(6);
    for (double& weight : weights) weight = 1 + random() % 8;
    const auto admits = [](const Design& design) { return design[0] + design[1] < 8; };
    const auto objective = [&](const Design& design) -> std::optional<double> {
      if (design[1] + design[2] < 2) return {};
      double time = 0;
      for (size_t k = 0; k < 3; ++k)
        time += weights[k] / (1 + design[k]) + weights[3 + k] * design[(k + 1) % 3] / 20;
      return time;
    };
    std::vector<Trial> all;
    for (size_t place = 0; place < kChoices * kChoices * kChoices; ++place) {
      const Design design = {place % kChoices, place / kChoices % kChoices,
                             place / kChoices / kChoices};
      if (admits(design)) all.push_back({design, objective(design)});
    }
    const std::vector<Trial> trials = search(space, {21, seed, 4}, admits, objective);
    EXPECT_EQ(trials.size(), 21);
    EXPECT_TRUE(std::ranges::all_of(trials, admits, &Trial::design));
    EXPECT_LE(least_of(trials), 1.02 * least_of(all)) << seed;
  }
}

TEST(Search, TriesEachDesignOnceAndStopsWhenNoneIsLeft) {
  for (const bool fails : {false, true}) {
    const auto trials = search(
        {{3}, {2}}, {50, 0, 4}, [](const Design& design) { return design[0] > 0; },
        [&](const Design&) { return fails ? std::nullopt : std::optional(1.0); });
    std::vector<Design> designs;
    for (const Trial& trial : trials) designs.push_back(trial.design);
    EXPECT_THAT(designs, testing::UnorderedElementsAre(Design{1, 0}, Design{1, 1}, Design{2, 0},
                                                       Design{2, 1}));
  }
}

TEST(Surrogate, InterpolatesAndIsLessSureBetweenItsDesigns) {
  const SearchSpace space = ordered_space(1, 21);
  Surrogate surrogate(space, {{0}, {4}, {8}, {16}, {20}}, {0, 0.16, 0.64, 2.56, 4});
  const auto [mean, deviation] = surrogate.at({12});
  EXPECT_NEAR(mean, 1.44, 0.1);
  EXPECT_GT(deviation, surrogate.at({8}).deviation);
  surrogate.assume({12});
  EXPECT_EQ(surrogate.at({12}).mean, mean);
  EXPECT_LT(surrogate.at({12}).deviation, deviation);
}

}  // namespace
}  // namespace quiltsim
