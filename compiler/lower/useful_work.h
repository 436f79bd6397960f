#pragma once

#include "compiler/plan/problem.h"

namespace quiltsim {

/// Two for each product of a contraction whose factors both exist. Other ops count as none.
double useful_flops(const Problem& problem);

/// The most that one chip can do in a cycle, in a contraction's types.
double peak_flops_per_cycle(const Problem& problem, const Machine& machine);

}  // namespace quiltsim
