#pragma once

#include "jobs/results/results.h"

namespace quiltsim {

/// What `generate` was asked for, and where it put the weights and the cache.
struct Generation {
  int64_t batch = 1, prompt_tokens = 1, new_tokens = 1;
  int64_t chunk = 1;
  Bytes weight_bytes = 0, resident_weight_bytes = 0, cache_bytes = 0;
  bool cache_is_resident = false;
};

/// The whole prompt's pass, or the mean decode step.
struct PhaseFigures {
  struct Point {
    int64_t context = 0;
    double seconds = 0;
  };

  double seconds = 0, joules = 0, flops = 0;
  double memory_share = 0, compute_share = 0;  ///< Of the two rooflines.
  /// To and from remote memory. The first is the sum of the others.
  double remote_bytes = 0, weight_bytes = 0, cache_bytes = 0, activation_bytes = 0;
  double exchanged_bytes = 0;  ///< Those that tiles receive from each other.
  /// The prompt's time so far after some chunks, or the time of some steps.
  std::vector<Point> curve;
};

struct GenerationFigures {
  PhaseFigures prefill;
  std::optional<PhaseFigures> decode;  ///< If there is more than one new token.
};

/// The results must have a generation and a timing.
GenerationFigures generation_figures(const Results& results);

}  // namespace quiltsim
