#pragma once

#include <memory>
#include <mutex>

namespace sc_core {
class sc_simcontext;
}

namespace quiltsim {

/// Gives the modules made during its life a SystemC kernel of their own, so that a process can run
/// one simulation after another. The standard has no such thing; the reference kernel allows it.
class KernelSession {
 public:
  KernelSession();
  ~KernelSession();

  /// Simulates until nothing is left to do.
  void run() const;

 private:
  std::scoped_lock<std::mutex> only_one_;
  sc_core::sc_simcontext* previous_;
  std::unique_ptr<sc_core::sc_simcontext> context_;
};

}  // namespace quiltsim
