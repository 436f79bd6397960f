#pragma once

#include "compiler/lower/draft.h"
#include "target/sends.h"

namespace quiltsim {

/// Estimates what a draft's transfers ask of the fabric: the time of the busiest port, link or
/// channel. It counts what each carries, and orders nothing.
class FabricEstimate {
 public:
  FabricEstimate(const Draft& draft, const Schedule& schedule, const Machine& machine);

  /// Without the sync. `exchange` is one of the draft's own.
  Features of(const draft::Exchange& exchange) const;

  struct CopyTime {
    double on_chip = 0;  ///< Cycles to cross the ports and links.
    double memory = 0;   ///< Cycles of the busiest channel of remote memory.
    double latency = 0;  ///< What the fabric adds to the port's.
  };
  /// For copies that stream side by side.
  CopyTime of(std::span<const draft::Copy* const> copies) const;

 private:
  CopyTime on_switch(std::span<const OffChipCopy> copies) const;
  CopyTime in_packets(std::span<const OffChipCopy> copies) const;
  Features in_packets(const draft::Exchange& exchange) const;

  const Draft& draft_;
  const Schedule& schedule_;
  const Machine& machine_;
  const std::unique_ptr<const Network> network_;  ///< Null unless the machine sends packets.
  const std::unique_ptr<Passages> passages_;
  Table<RemoteId, RemoteOrder> orders_;
  std::map<const draft::Exchange*, Features> exchanges_;
};

}  // namespace quiltsim
