#pragma once

#include <functional>
#include <memory>
#include <span>
#include <tlm>

#include "target/program.h"

namespace quiltsim {

/// A place for a TLM-2.0 target: the host link, one chip's remote memory, or one direction of a
/// chip link.
struct OffChipSite {
  std::string name;  ///< Unique, and fit for a module.
  Port port = Port::Host;
  /// To bind: one for each chip at the host link, and otherwise one.
  std::span<tlm::tlm_initiator_socket<>* const> initiators;
};

/// Replaces built-in components. They receive `b_transport` calls from threads, and may wait or
/// add to the delay. They decide only time: the data in a payload means nothing. An
/// initiator's next transaction begins when its last one has ended.
struct OffChipModels {
  /// Called during elaboration. Returns a module that it has bound, or null for the built-in one.
  std::function<std::unique_ptr<sc_core::sc_module>(const OffChipSite&)> attach;
};

}  // namespace quiltsim
