#pragma once

#include "simulator/fabric/engines.h"
#include "simulator/simulate.h"
#include "simulator/system/clock.h"
#include "simulator/system/kernel_session.h"

namespace quiltsim {

/// One chip's fabric, with its transfer engines and the channels of its remote memory. It wakes
/// when the next of their events is due.
class FabricModule : public sc_core::sc_module {
 public:
  SC_HAS_PROCESS(FabricModule);
  FabricModule(const sc_core::sc_module_name& name, int64_t chip, const Network& network,
               const Machine& machine, const SimulateOptions& options, KernelSession& session);

  Engines& engines() { return engines_; }
  /// Another process calls this after it has given the engines work.
  void wake();

  const Clock clock;

 private:
  void run();

  KernelSession& session_;
  Agenda agenda_;
  std::unique_ptr<Carrier> carrier_;
  std::unique_ptr<Channels> channels_;
  Engines engines_;
  sc_core::sc_event due_;
  Cycles next_wake_ = INT64_MAX;
};

}  // namespace quiltsim
