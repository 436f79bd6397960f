#pragma once

#include <filesystem>

#include "jobs/results/results.h"

namespace quiltsim {

/// A number of this magnitude or more may only stand for "left out".
inline constexpr double kSmallestMask = 1e4;

struct Comparison {
  bool matches = true;
  std::string text;  ///< A line for each result.
};

/// A float matches if it is within `tolerance` times the sum of its expected magnitude and the RMS
/// of the expected values that are not masks. Other types, infinities and NaNs must be equal.
Comparison compare(const NamedTensor& result, const Tensor& expected, double tolerance);

/// Compares each result with output_K.pb, output_K.npy or NAME.npy. The default tolerance is 1e-4,
/// or 2e-2 if the program computes in fp16.
Comparison compare(const Results& results, const std::filesystem::path& folder,
                   std::optional<double> tolerance);

}  // namespace quiltsim
