#pragma once

#include "compiler/plan/problem.h"

namespace quiltsim {

/// Two for each product of a contraction whose factors both exist. Other ops count as none.
double useful_flops(const Problem& problem);

/// The most that one chip can do in a cycle, in a contraction's types.
double peak_flops_per_cycle(const Problem& problem, const Machine& machine);

/// Such as "fp16 x int4 in matrix mode fp16", or "int8 on the narrow unit".
std::string unit_of(const Problem& problem, const Kernel& kernel, const Machine& machine);

}  // namespace quiltsim
