#include "bindings/background.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>

#include "target/atomic_file.h"
#include "target/spelling.h"

namespace quiltsim::python {
namespace {

namespace py = pybind11;
using namespace std::chrono_literals;

std::atomic<int> running = 0;

struct Interrupted : std::exception {};

/// What the two threads share.
class Watch {
 public:
  void report(std::string_view activity, double done) {
    const std::scoped_lock lock(mutex_);
    if (stopped_) throw Interrupted();
    latest_ = {std::string(activity), done};
  }

  std::pair<std::string, double> latest() {
    const std::scoped_lock lock(mutex_);
    return latest_;
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
  }

 private:
  std::mutex mutex_;
  std::pair<std::string, double> latest_ = {"Reading", 0};
  bool stopped_ = false;
};

/// Python ends a daemon thread by unwinding it as it takes the GIL, which a destructor would turn
/// into an abort. So no guard object is used.
bool ends_within(const std::future<void>& ended, std::chrono::milliseconds time) {
  PyThreadState* const state = PyEval_SaveThread();
  const bool ready = ended.wait_for(time) == std::future_status::ready;
  PyEval_RestoreThread(state);
  return ready;
}

}  // namespace

void in_background(std::function<void(const Progress&)> work, const py::object& show) {
  const auto watch = std::make_shared<Watch>();
  std::promise<void> promise;
  std::future<void> ended = promise.get_future();
  std::thread thread([watch, work = std::move(work), promise = std::move(promise)]() mutable {
    std::exception_ptr failure;
    try {
      std::exchange(work, nullptr)(std::bind_front(&Watch::report, watch));
    } catch (...) {
      failure = std::current_exception();
    }
    --running;
    failure ? promise.set_exception(failure) : promise.set_value();
  });
  ++running;
  thread.detach();
  try {
    while (!ends_within(ended, 100ms)) {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      const auto [activity, done] = watch->latest();
      show(printable(activity), done);
    }
  } catch (const py::error_already_set&) {
    watch->stop();
    ends_within(ended, 1s);
    throw;
  }
  ended.get();
}

void guard_the_exit() {
  // Handlers run last to first, so only one that is added this late runs before all destructors.
  Py_AtExit([] {
    if (running == 0) return;
    abandon_unfinished_files();
    on_exit([](int status, void* /*argument*/) { _exit(status); }, nullptr);
  });
}

}  // namespace quiltsim::python
