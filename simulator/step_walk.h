#pragma once

#include <algorithm>

#include "target/program.h"

namespace quiltsim {

/// Gives the steps of a function in the order that they run. A call comes before its body.
class StepCursor {
 public:
  StepCursor(const Program& program, FunctionId function)
      : program_(program), calls_{{&program.functions[function], 1}} {}

  /// Null at the end.
  const Step* next() {
    while (!calls_.empty() && calls_.back().position == calls_.back().body->size()) {
      calls_.back().position = 0;
      if (++calls_.back().trip == calls_.back().trips) calls_.pop_back();
    }
    if (calls_.empty()) return nullptr;
    const Step& step = (*calls_.back().body)[calls_.back().position++];
    if (const auto* call = std::get_if<CallStep>(&step.action)) {
      const int64_t trips =
          call->trips ? std::min(call->trips->at(counters()), call->count) : call->count;
      if (trips > 0) calls_.push_back({&program_.functions[call->function], trips});
    }
    return &step;
  }

  /// Passes over steps that follow the last in its function, none of which is a call.
  void skip(size_t steps) { calls_.back().position += steps; }

  /// Those of the calls that are under way, from the innermost.
  Shape counters() const {
    Shape trips;
    trips.reserve(calls_.size());
    for (auto call = calls_.rbegin(); call != calls_.rend(); ++call) trips.push_back(call->trip);
    return trips;
  }

 private:
  struct Call {
    const Function* body = nullptr;
    int64_t trips = 0;
    int64_t trip = 0;
    size_t position = 0;
  };
  const Program& program_;
  std::vector<Call> calls_;
};

template <typename Visit>
void for_each_executed_step(const Program& program, FunctionId function, const Visit& visit) {
  StepCursor cursor(program, function);
  while (const Step* step = cursor.next()) visit(*step);
}

/// Visits each step that the program holds, once.
template <typename Visit>
void for_each_step(const Program& program, const Visit& visit) {
  for (const Function& function : program.functions) {
    for (const Step& step : function) visit(step);
  }
}

}  // namespace quiltsim
