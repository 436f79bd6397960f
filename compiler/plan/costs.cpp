#include "compiler/plan/costs.h"

namespace quiltsim {
namespace {

struct Coefficient {
  std::string_view name;
  double value;
};

constexpr Coefficient kDefaults[] = {
    {"sync", 1},           // Cycles.
    {"latency", 0.9},      // Cycles between the farthest tiles.
    {"message_words", 1},  // Cycles at the busiest port.
    {"message_runs", 1},   // Cycles at the busiest port.
    {"contention", 1},     // Cycles that ports wait for each other.
    {"mesh_links", 1},     // Cycles by which a network's busiest link outlasts the ports.
    {"launch", 1},         // Cycles.
    {"vector_call", instructions_of(Entry::VectorCall)},  // Calls.
    {"copy_call", instructions_of(Entry::CopyCall)},      // Calls.
    {"later_sweep", instructions_of(Entry::LaterSweep)},  // Sweeps after a call's first.
    {"worker_setup", 1},                                  // Cycles.
    {"loop_slots", 1},                                    // Cycles.
    {"row_slots", 1},                                     // Cycles.
    {"staging_slots", 1},                                 // Cycles.
    {"plain_call", instructions_of(Entry::PlainCall)},    // Contractions over one row of positions.
    {"wide_call", instructions_of(Entry::WideCall)},      // Contractions over several.
    {"plain_pass", instructions_of(Entry::PlainPass)},    // Passes.
    {"wide_pass", instructions_of(Entry::WidePass)},      // Passes.
    {"weight_load", 1},                                   // Cycles.
    {"pass_setup", 1},                                    // Cycles.
    {"row_piece", kRowPieceSetup},  // Rows that the slowest worker enters, times the workers.
    {"matrix_cycles", 1},           // Cycles.
    {"off_chip_latency", 1},        // Cycles.
    {"off_chip_bytes", 1},          // Cycles.
};
static_assert(std::size(kDefaults) == kFeatures);

}  // namespace

std::string_view name_of(Feature feature) { return kDefaults[static_cast<size_t>(feature)].name; }

std::vector<CostTerm> CostModel::terms(const Features& features) const {
  std::vector<CostTerm> terms;
  for (size_t k = 0; k < kFeatures; ++k) {
    const double amount = features.values[k];
    if (amount != 0)
      terms.push_back({std::string(kDefaults[k].name), amount, amount * coefficients.values[k]});
  }
  return terms;
}

Features CostModel::default_coefficients() {
  Features coefficients;
  for (size_t k = 0; k < kFeatures; ++k) coefficients.values[k] = kDefaults[k].value;
  return coefficients;
}

}  // namespace quiltsim
