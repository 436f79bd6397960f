#pragma once

#include "simulator/fabric/jobs.h"
#include "simulator/system/fabric_module.h"
#include "simulator/system/flight.h"
#include "simulator/system/run.h"

namespace quiltsim {

/// Starts a program's transfers on one chip's fabric, and keeps them until they have ended.
class ChipTransfers {
 public:
  ChipTransfers(int64_t chip, const Run& run);

  /// For an exchange, or for copies whose windows are resolved. Tiles then open it.
  JobPtr make(const Step& step);
  void open(TransferJob& job, int64_t tile, Cycles time);
  /// Takes a copy across the chip, with all tiles ready for it.
  void carry(const OffChipCopy& copy, const FlightPtr& flight);

  /// Whether nothing is in flight. If so, what follows does not depend on what came before.
  bool come_to_rest();

 private:
  CopyParcels parcels_of(const OffChipCopy& copy) const;

  const Run& run_;
  FabricModule fabric_;
  std::vector<JobPtr> jobs_;
};

}  // namespace quiltsim
