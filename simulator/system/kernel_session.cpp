#include "simulator/system/kernel_session.h"

#include <systemc>

#include "target/error.h"

/// The SystemC library's own main() refers to this. Programs that use quiltsim bring theirs.
extern "C" [[gnu::weak]] int sc_main(int /*argc*/, char** /*argv*/) {
  throw quiltsim::InternalError("the program was linked with SystemC's main() in place of its own");
}

namespace quiltsim {
namespace {

std::mutex kernel_mutex;

}  // namespace

KernelSession::KernelSession()
    : only_one_(kernel_mutex),
      previous_(sc_core::sc_curr_simcontext),
      context_(std::make_unique<sc_core::sc_simcontext>()) {
  sc_core::sc_curr_simcontext = context_.get();
  sc_core::sc_report_handler::set_actions(sc_core::SC_WARNING, sc_core::SC_THROW);
}

KernelSession::~KernelSession() {
  context_.reset();
  sc_core::sc_curr_simcontext = previous_;
}

}  // namespace quiltsim
