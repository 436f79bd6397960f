#pragma once

#include <array>
#include <string_view>

#include "target/program.h"
#include "vertices/work.h"

namespace quiltsim {

/// The terms of the planner's estimate. Each is a count, or is already scaled to cycles by the
/// machine's keys; `costs.cpp` says which.
enum class Feature : std::uint8_t {
  Sync,
  Latency,
  MessageWords,
  MessageRuns,
  Contention,
  MeshLinks,
  Launch,
  VectorCall,
  CopyCall,
  LaterSweep,
  WorkerSetup,
  LoopSlots,
  RowSlots,
  StagingSlots,
  PlainCall,
  WideCall,
  PlainPass,
  WidePass,
  WeightLoad,
  PassSetup,
  RowPiece,
  MatrixCycles,
  OffChipLatency,
  OffChipBytes,
};
inline constexpr size_t kFeatures = static_cast<size_t>(Feature::OffChipBytes) + 1;

std::string_view name_of(Feature feature);

/// The feature that counts an entry, other than None.
inline Feature feature_of(Entry entry) {
  using enum Feature;
  constexpr Feature kFeatureOf[] = {VectorCall, CopyCall,  LaterSweep, PlainCall,
                                    WideCall,   PlainPass, WidePass};
  return kFeatureOf[static_cast<int>(entry) - 1];
}

struct Features {
  std::array<double, kFeatures> values{};

  double& operator[](Feature feature) { return values[static_cast<size_t>(feature)]; }
  double operator[](Feature feature) const { return values[static_cast<size_t>(feature)]; }
  Features& add(const Features& other, double times = 1) {
    for (size_t k = 0; k < kFeatures; ++k) values[k] += times * other.values[k];
    return *this;
  }
  bool operator==(const Features&) const = default;
};

/// An estimate is the sum of features times these coefficients.
struct CostModel {
  Features coefficients = default_coefficients();

  static Features default_coefficients();
  /// Those that are not zero.
  std::vector<CostTerm> terms(const Features& features) const;
  double cycles(const Features& features) const {
    double sum = 0;
    for (size_t k = 0; k < kFeatures; ++k) sum += coefficients.values[k] * features.values[k];
    return sum;
  }
};

}  // namespace quiltsim
