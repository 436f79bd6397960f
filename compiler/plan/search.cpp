#include "compiler/plan/search.h"

#include <algorithm>

namespace quiltsim {
namespace {

class Searcher {
 public:
  Searcher(const CutProblem& problem, const SearchLimits& limits)
      : problem_(problem),
        limits_(limits),
        ceiling_(limits.ceiling),
        branches_(problem.variables.size()) {}

  void descend(int64_t left) {
    const size_t depth = chunks_.size();
    if (depth == problem_.variables.size()) return offer(problem_.cost(chunks_));
    const auto& [extent, allowed] = problem_.variables[depth];
    std::vector<Branch>& branches = branches_[depth];
    branches.clear();
    chunks_.push_back(0);
    for (auto chunk = std::ranges::lower_bound(allowed, ceil_div(extent, left));
         chunk != allowed.end(); ++chunk) {
      chunks_.back() = *chunk;
      const int64_t rest = left / ceil_div(extent, *chunk);
      const double bound = problem_.bound(chunks_, rest);
      if (bound <= ceiling_) branches.push_back({bound, *chunk, rest});
    }
    // The most promising branch first lowers the ceiling for the others.
    std::sort(branches.begin(), branches.end());
    for (const Branch& branch : branches) {
      if (branch.bound > ceiling_) break;
      chunks_.back() = branch.chunk;
      descend(branch.left);
    }
    chunks_.pop_back();
  }

  std::vector<Cut> best;

 private:
  struct Branch {
    double bound;
    int64_t chunk, left;

    auto operator<=>(const Branch&) const = default;
  };

  void offer(double cost) {
    if (cost > ceiling_) return;
    best.insert(std::ranges::upper_bound(best, cost, {}, &Cut::cost), {chunks_, cost});
    ceiling_ = std::min(ceiling_, best.front().cost * limits_.slack);
    while (best.size() > limits_.count || best.back().cost > ceiling_) best.pop_back();
    if (best.size() == limits_.count) ceiling_ = best.back().cost;
  }

  const CutProblem& problem_;
  SearchLimits limits_;
  double ceiling_;
  std::vector<int64_t> chunks_;
  std::vector<std::vector<Branch>> branches_;
};

}  // namespace

std::vector<Cut> search(const CutProblem& problem, const SearchLimits& limits) {
  Searcher searcher(problem, limits);
  if (problem.bound({}, problem.limit) <= limits.ceiling) searcher.descend(problem.limit);
  return std::move(searcher.best);
}

std::vector<int64_t> useful_chunks(int64_t extent, int64_t grain, int64_t limit) {
  const int64_t grains = ceil_div(extent, grain);
  std::vector<int64_t> chunks;
  for (int64_t count = std::min(grains, limit); count > 0;) {
    const int64_t size = ceil_div(grains, count);
    chunks.push_back(std::min(extent, size * grain));
    count = ceil_div(grains, size) - 1;
  }
  return chunks;
}

}  // namespace quiltsim
