#pragma once

#include "jobs/run.h"

namespace quiltsim {

/// Adds a loss, the backward pass and the update to the model, and goes on as `run` does.
RunResult train(const Job& job);
/// `result` keeps the memory figures of a program that does not fit.
void train(const Job& job, RunResult& result);

}  // namespace quiltsim
