// A local search: add the repeats that free the most for their cycles, drop those that turn out to
// be needless, and then disturb the best choice and do both again while the work allows.

#include "compiler/recompute/chooser.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <random>
#include <tuple>

#include "compiler/recompute/liveness.h"

namespace quiltsim {
namespace {

constexpr int64_t kMostWork = 60'000'000;  ///< For disturbing: a few tenths of a second.
constexpr int kMostDisturbances = 400;
constexpr size_t kLongestMove = 16;

struct Candidate {
  Repeats choice;
  Liveness::Score score;

  bool beats(const Candidate& other) const {
    return std::pair(score.excess, score.added) < std::pair(other.score.excess, other.score.added);
  }
};

class Search {
 public:
  /// Its moves give steps the repeat `level`.
  Search(const RecomputeProblem& problem, Bytes budget, std::uint8_t level)
      : problem_(problem),
        liveness_(problem),
        budget_(budget),
        level_(level),
        read_late_(problem.bytes.size()) {
    for (int32_t step = 0; step < std::ssize(problem.steps); ++step) {
      if (problem.steps[step].repeatable) repeatable_.push_back(step);
      for (const Liveness::Value input : problem.steps[step].inputs)
        read_late_[input.value] = read_late_[input.value] || problem.steps[step].late;
    }
  }

  Candidate run(Repeats start, int64_t most_work) {
    Candidate best = adopt(std::move(start));
    if (repeatable_.empty() || (best.score.excess == 0 && best.score.added == 0)) return best;
    improve(best, -1);
    Candidate current = best;
    most_work += liveness_.work();
    for (int round = 0; round < kMostDisturbances && liveness_.work() < most_work; ++round) {
      Candidate trial = disturbed(current);
      if (trial.beats(best)) best = trial;
      // Sometimes going on from a worse choice leaves a local optimum.
      current = !current.beats(trial) || random_() % 4 == 0 ? std::move(trial) : best;
    }
    return best;
  }

  /// Whether `from_nothing` would end soon. Its work grows with the cube of a chain's length.
  bool can_start_from_nothing() {
    const int64_t before = liveness_.work();
    liveness_.replay(all_as_needed(), budget_);
    return (liveness_.work() - before) * std::ssize(repeatable_) <= kMostWork;
  }

  /// Starts from holding nothing. While the budget allows, holds the results that spare the most
  /// cycles for their bytes. Unlike `run`, it finds checkpoints that lie within long segments.
  Repeats from_nothing() {
    const Repeats all = all_as_needed();
    Candidate current{all, liveness_.replay(all, budget_)};
    std::priority_queue<std::tuple<double, int32_t, std::uint8_t>> holds;
    for (const int32_t step : repeatable_) {
      for (const std::uint8_t level : {std::uint8_t{0}, kOnce})
        holds.emplace(HUGE_VAL, step, level);
    }
    while (!holds.empty()) {
      const auto [bound, step, level] = holds.top();
      holds.pop();
      if (current.choice[step] <= level) continue;
      Candidate trial = current;
      trial.choice[step] = level;
      trial.score = liveness_.replay(trial.choice, budget_);
      if (!trial.beats(current)) continue;
      const double gain =
          static_cast<double>(current.score.added - trial.score.added) /
          static_cast<double>(std::max<Bytes>(1, trial.score.area - current.score.area));
      if (holds.empty() || gain >= std::get<0>(holds.top())) {
        current = std::move(trial);
      } else {
        holds.emplace(gain, step, level);
      }
    }
    return current.choice;
  }

 private:
  /// Repeating `step`, and with `deep`, what made its inputs back to values that are held anyway.
  struct Move {
    double gain = 0;
    int32_t step = 0;
    bool deep = false;

    auto operator<=>(const Move&) const = default;
  };

  Repeats all_as_needed() const {
    Repeats all(problem_.steps.size());
    for (const int32_t step : repeatable_) all[step] = kAsNeeded;
    return all;
  }

  Candidate scored(Repeats choice) {
    const Liveness::Score score = liveness_.replay(choice, budget_);
    return {liveness_.ran(), score};
  }

  /// Scores a choice that later moves start from.
  Candidate adopt(Repeats choice) {
    Candidate candidate = scored(std::move(choice));
    kept_.resize(problem_.bytes.size());
    for (size_t value = 0; value < kept_.size(); ++value) {
      kept_[value] = liveness_.is_kept(Liveness::Value(value));
    }
    return candidate;
  }

  bool frees_something(const Repeats& choice, int32_t step) const {
    return choice[step] < level_ &&
           std::ranges::any_of(
               problem_.steps[step].outputs,
               [&](Liveness::Value output) { return is_held(choice, output); });
  }

  bool is_held(const Repeats& choice, Liveness::Value value) const {
    return kept_[value.value] ||
           (read_late_[value.value] && choice[liveness_.maker(value)] == kOnce);
  }

  /// Empty if the move is pointless, or the same as the shallow one.
  Repeats after(Repeats choice, const Move& move) const {
    if (!frees_something(choice, move.step)) return {};
    std::vector<int32_t> added = {move.step};
    choice[move.step] = level_;
    for (size_t next = 0; move.deep && next < std::min(added.size(), kLongestMove); ++next) {
      for (const Liveness::Value input : problem_.steps[added[next]].inputs) {
        const int32_t maker = liveness_.maker(input);
        if (is_held(choice, input) || !problem_.steps[maker].repeatable || choice[maker] >= level_)
          continue;
        choice[maker] = level_;
        added.push_back(maker);
      }
    }
    return move.deep && added.size() == 1 ? Repeats{} : choice;
  }

  double gain(const Candidate& from, const Move& move) {
    const Repeats choice = after(from.choice, move);
    if (choice.empty()) return 0;
    const Liveness::Score score = liveness_.replay(choice, budget_);
    return static_cast<double>(from.score.excess - score.excess) /
           static_cast<double>(std::max<Cycles>(1, score.added - from.score.added));
  }

  /// Gains mostly shrink as repeats are added, so only the leading move is scored again.
  bool add_best_moves(Candidate& current, int32_t barred) {
    std::priority_queue<Move> moves;
    const auto offer = [&](int32_t step) {
      for (const bool deep : {false, true}) {
        Move move{0, step, deep};
        if (step != barred) move.gain = gain(current, move);
        if (move.gain > 0) moves.push(move);
      }
    };
    for (const int32_t step : repeatable_) offer(step);
    const bool any = !moves.empty();
    while (!moves.empty() && current.score.excess > 0) {
      Move move = moves.top();
      moves.pop();
      move.gain = gain(current, move);
      if (move.gain <= 0) continue;
      if (!moves.empty() && move.gain < moves.top().gain) {
        moves.push(move);
        continue;
      }
      const std::vector<bool> kept_before = kept_;
      current = adopt(after(current.choice, move));
      for (const int32_t step : repeatable_) {  // Newly kept values offer new moves.
        for (const Liveness::Value output : problem_.steps[step].outputs) {
          if (kept_[output.value] && !kept_before[output.value]) offer(step);
        }
      }
    }
    return any;
  }

  std::vector<int32_t> chosen(const Candidate& candidate) const {
    std::vector<int32_t> steps = repeatable_;
    std::erase_if(steps, [&](int32_t step) { return candidate.choice[step] == 0; });
    return steps;
  }

  bool drop_needless(Candidate& current) {
    std::vector<int32_t> steps = chosen(current);
    std::ranges::stable_sort(steps, std::greater{},
                             [&](int32_t step) { return problem_.steps[step].cycles; });
    bool any = false;
    for (const int32_t step : steps) {
      for (std::uint8_t less = 0; less < current.choice[step]; ++less) {
        Repeats without = current.choice;
        without[step] = less;
        if (!scored(without).beats(current)) continue;
        current = adopt(std::move(without));
        any = true;
      }
    }
    return any;
  }

  void improve(Candidate& current, int32_t barred) {
    do {
      while (current.score.excess > 0 && add_best_moves(current, barred)) {
      }
    } while (drop_needless(current) && current.score.excess > 0);
  }

  /// Takes one repeat away for good, flips a few steps near a random one, and improves the rest.
  Candidate disturbed(const Candidate& from) {
    Repeats choice = from.choice;
    const std::vector<int32_t> steps = chosen(from);
    const size_t centre = random_();
    for (auto flips = random_() % 5; flips > 0; --flips) {
      auto& flipped = choice[repeatable_[(centre + random_() % kLongestMove) % repeatable_.size()]];
      flipped = flipped == level_ ? 0 : level_;
    }
    int32_t barred = -1;
    if (!steps.empty() && random_() % 4 != 0) choice[barred = steps[random_() % steps.size()]] = 0;
    Candidate trial = adopt(std::move(choice));
    improve(trial, barred);
    return trial;
  }

  const RecomputeProblem& problem_;
  Liveness liveness_;
  Bytes budget_;
  std::uint8_t level_;
  std::vector<bool> read_late_;  ///< For each value.
  std::vector<int32_t> repeatable_;
  std::vector<bool> kept_;  ///< For each value, under the choice adopted last.
  std::mt19937 random_{1};
};

}  // namespace

RecomputeOutcome outcome_of(const RecomputeProblem& problem, const Repeats& repeats) {
  return Liveness(problem).replay(repeats, 0);
}

Repeats choose_repeats(const RecomputeProblem& problem, Bytes budget) {
  Candidate best = Search(problem, budget, kOnce).run(Repeats(problem.steps.size()), kMostWork);
  Search search(problem, budget, kAsNeeded);
  if (best.score.excess == 0 || !search.can_start_from_nothing()) return best.choice;
  const Candidate other = search.run(search.from_nothing(), kMostWork);
  return other.beats(best) ? other.choice : best.choice;
}

Repeats leanest_repeats(const RecomputeProblem& problem, std::uint8_t level) {
  constexpr int kHalvings = 10;
  Candidate best{level == kOnce ? Repeats(problem.steps.size()) : leanest_repeats(problem, kOnce)};
  if (level == kAsNeeded && !Search(problem, 0, level).can_start_from_nothing()) return best.choice;
  best.score = Liveness(problem).replay(best.choice, 0);
  const auto bytes = [&](const Candidate& one) {
    return one.score.peak + one.score.runs * problem.repeat_bytes;
  };
  Bytes too_low = 0;
  for (int round = 0; round < kHalvings && too_low + 1 < best.score.peak; ++round) {
    const Bytes budget = (too_low + best.score.peak) / 2;
    Search search(problem, budget, level);
    Candidate found =
        search.run(level == kOnce ? best.choice : search.from_nothing(), kMostWork / kHalvings);
    const bool better = bytes(found) < bytes(best);
    if (found.score.peak > budget || !better) too_low = budget;
    if (better) best = std::move(found);
  }
  return best.choice;
}

}  // namespace quiltsim
