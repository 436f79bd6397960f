#pragma once

#include "simulator/system/kernel_session.h"
#include "simulator/timing/step_times.h"
#include "target/gateways.h"
#include "target/remote_order.h"

namespace quiltsim {

/// What the chips of one simulation share.
struct Run {
  const Program& program;
  const Machine& machine;
  const SimulateOptions& options;
  const StepTimes& times;
  const Table<RemoteId, RemoteOrder>& orders;
  const Network* network;  ///< Null, as is the next, unless the machine sends packets.
  Passages* passages;
  KernelSession& session;
  Timing& timing;
  /// Called when a chip finishes, or begins to wait for another.
  std::function<void()> stalled;
};

}  // namespace quiltsim
