#include "compiler/recompute/liveness.h"

#include <algorithm>
#include <utility>

namespace quiltsim {

Liveness::Liveness(const RecomputeProblem& problem)
    : maker_(problem.bytes.size()), bytes_(problem.bytes) {
  const auto append = [&](const std::vector<Value>& values) {
    const auto first = static_cast<int32_t>(operands_.size());
    for (const Value value : values) operands_.push_back(value.value);
    return first;
  };
  for (const RecomputeProblem::Step& step : problem.steps) {
    for (const Value output : step.outputs) maker_[output.value] = std::ssize(steps_);
    steps_.push_back({step.cycles, step.temporary, append(step.inputs), append(step.outputs),
                      append({}), step.late});
  }
}

void Liveness::order_steps(const Repeats& choice) {
  order_.clear();
  ran_.assign(steps_.size(), 0);
  kept_.assign(bytes_.size(), 0);
  needed_at_.resize(steps_.size());
  int32_t now = 0;
  const auto demand_inputs = [&](const Flat& reader) {
    for (int32_t k = reader.first_input; k < reader.first_output; ++k) {
      const int32_t maker = maker_[operands_[k]];
      if (choice[maker] == 0) {
        kept_[operands_[k]] = 1;
        continue;
      }
      if (ran_[maker] == 0 ||
          (choice[maker] == kAsNeeded && now - needed_at_[maker] > kLongestWait)) {
        ran_[maker] = ran_[maker] == 0 ? kOnce : kAsNeeded;
        order_.push_back(~maker);
      }
      needed_at_[maker] = now;
    }
  };
  for (int32_t step = 0; step < std::ssize(steps_); ++step) {
    if (steps_[step].late) {
      ++now;
      const auto first = std::ssize(order_);
      demand_inputs(steps_[step]);
      for (auto next = first; next < std::ssize(order_); ++next)
        demand_inputs(steps_[~order_[next]]);
      if (std::ssize(order_) > first + 1) {
        std::sort(order_.begin() + first, order_.end(), std::greater{});
      }
    }
    order_.push_back(step);
  }
}

Liveness::Score Liveness::replay(const Repeats& choice, Bytes budget) {
  order_steps(choice);
  work_ += std::ssize(order_) + std::ssize(operands_);
  live_.assign(2 * bytes_.size(), 0);
  Score score;
  score.runs = std::ssize(order_) - std::ssize(steps_);
  Bytes live = 0;
  Bytes fullest = 0;  // Of an original step and the repeats just before it.
  const auto wake = [&](int32_t value, bool repeated) {
    if (std::exchange(live_[2 * value + (repeated ? 1 : 0)], 1) == 0) live += bytes_[value];
  };
  // Walking backwards, a value is live from the first time that it is met until its maker.
  for (auto entry = order_.rbegin(); entry != order_.rend(); ++entry) {
    const bool repeat = *entry < 0;
    const Flat& step = steps_[repeat ? ~*entry : *entry];
    if (repeat) {
      score.added += step.cycles;
    } else {
      score.area += fullest;
      score.excess += std::max<Bytes>(0, std::exchange(fullest, 0) - budget);
    }
    for (int32_t k = step.first_input; k < step.first_output; ++k) {
      wake(operands_[k], (repeat || step.late) && choice[maker_[operands_[k]]] != 0);
    }
    for (int32_t k = step.first_output; k < step.end; ++k) wake(operands_[k], repeat);
    fullest = std::max(fullest, live + step.temporary);
    score.peak = std::max(score.peak, fullest);
    for (int32_t k = step.first_output; k < step.end; ++k) {
      live -= bytes_[operands_[k]];
      live_[2 * operands_[k] + (repeat ? 1 : 0)] = 0;
    }
  }
  score.excess += std::max<Bytes>(0, fullest - budget);
  return score;
}

}  // namespace quiltsim
