#pragma once

#include "jobs/job.h"

namespace quiltsim {

struct TrafficResult {
  Cycles cycles = 0;
  std::string json;  ///< docs/networks.md defines the keys.
  std::string summary;
};

/// Times the transfers in the file `job.model` on the machine's fabric alone, and writes the files
/// that the job asks for.
TrafficResult traffic(const Job& job);

}  // namespace quiltsim
