#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>

#include "jobs/sweep/surrogate.h"

namespace quiltsim {

/// What became of a design.
struct Trial {
  Design design;
  std::optional<double> objective;  ///< Positive. A design above a limit can have one too.
  bool ok = false;
};

/// Looks for the design with the least objective, in rounds. The first round is spread over the
/// space. Each later one takes the designs with the most expected improvement, weighted by their
/// chance of being ok. The same settings and results give the same designs.
class Search {
 public:
  /// `admits` tells, without a run, whether a design is worth one.
  Search(SearchSpace space, SearchSettings settings, std::function<bool(const Design&)> admits);

  /// `trials` holds every design of the earlier rounds. Empty once the budget or the space is
  /// spent.
  std::vector<Design> next_round(const std::vector<Trial>& trials);

 private:
  bool is_open(const Design& design);
  Design random_design();
  /// The whole space if it is small, and otherwise a sample of it and the surroundings of
  /// `centres`.
  std::vector<Design> candidates(const std::vector<Design>& centres);
  std::vector<Design> spread(int64_t count);
  std::vector<Design> promising(std::vector<Trial> trials, int64_t count);

  const SearchSpace space_;
  const SearchSettings settings_;
  const std::function<bool(const Design&)> admits_;
  std::mt19937_64 random_;  ///< The standard fixes its numbers, but not those of distributions.
  std::map<Design, bool> admitted_;
  std::set<Design> taken_;
};

}  // namespace quiltsim
