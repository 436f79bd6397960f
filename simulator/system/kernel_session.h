#pragma once

#include <exception>
#include <functional>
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
  /// Our own modules give no warnings, so without the user's a warning is a fault.
  explicit KernelSession(bool has_users_models);
  ~KernelSession();

  /// Simulates until nothing is left to do, or until `pause`.
  void run() const { run(false); }
  /// Lets only the processes that are due now take their turn.
  void run_one_moment() const { run(true); }
  void pause() const;

  /// For the work of a process. The kernel would turn an exception that leaves one into a report of
  /// its own, so this keeps the first and pauses.
  void guard(const std::function<void()>& work);
  /// Keeps a failure from outside the processes, unless there is one already.
  void fail(std::exception_ptr failure);
  /// Throws that failure, if there is one.
  void rethrow() const;

 private:
  void run(bool one_moment) const;

  std::scoped_lock<std::mutex> only_one_;
  sc_core::sc_simcontext* previous_;
  std::unique_ptr<sc_core::sc_simcontext> context_;
  std::exception_ptr failure_;
};

}  // namespace quiltsim
