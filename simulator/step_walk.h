#pragma once

#include "target/program.h"

namespace quiltsim {

/// Visits the steps of a function in the order that they run. A call comes before its body.
template <typename Visit>
void for_each_executed_step(const Program& program, FunctionId function, const Visit& visit) {
  for (const Step& step : program.functions[function]) {
    visit(step);
    if (const auto* call = std::get_if<CallStep>(&step.action)) {
      for (int64_t turn = 0; turn < call->count; ++turn) {
        for_each_executed_step(program, call->function, visit);
      }
    }
  }
}

/// Visits each step that the program holds, once.
template <typename Visit>
void for_each_step(const Program& program, const Visit& visit) {
  for (const Function& function : program.functions) {
    for (const Step& step : function) visit(step);
  }
}

}  // namespace quiltsim
