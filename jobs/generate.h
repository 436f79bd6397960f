#pragma once

#include "jobs/run.h"

namespace quiltsim {

/// Compiles a language model's prompt pass and its greedy decoding as one program, and simulates
/// it.
RunResult generate(const Job& job);
/// `result` keeps the memory figures of a program that does not fit.
void generate(const Job& job, RunResult& result);

}  // namespace quiltsim
