#pragma once

#include "jobs/job.h"

namespace quiltsim {

/// Computes the model twice more, in the job's types and in fp32, and compares every node's
/// results. Nothing of those runs is timed, and they need not fit the machine's SRAM.
std::vector<NodeError> measure_errors(const Job& job, const NamedTensors& given);

}  // namespace quiltsim
