#include "simulator/system/kernel_session.h"

#include <systemc>

#include "target/error.h"

/// The SystemC library's own main() refers to this. Programs that use quiltsim bring theirs.
extern "C" [[gnu::weak]] int sc_main(int /*argc*/, char** /*argv*/) {
  throw quiltsim::InternalError("the program was linked with SystemC's main() in place of its own");
}

#ifdef __SANITIZE_ADDRESS__
#include <dlfcn.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>

#include <map>

/// The size of each coroutine's stack in this session, by its bottom.
static std::map<const void*, size_t> coroutine_stacks;

/// SystemC 2.3.4 tells AddressSanitizer of each change of stack, but gives the thread's own stack
/// as null. The sanitizer then cannot follow an exception, so this puts in the true bounds.
extern "C" void __sanitizer_start_switch_fiber(void** saved, const void* bottom, size_t size) {
  thread_local const auto own_stack = [] {
    std::pair<void*, size_t> stack;
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &stack.first, &stack.second);
    pthread_attr_destroy(&attributes);
    return stack;
  }();
  static const auto announce = reinterpret_cast<decltype(&__sanitizer_start_switch_fiber)>(
      dlsym(RTLD_NEXT, "__sanitizer_start_switch_fiber"));
  if (bottom) coroutine_stacks[bottom] = size;
  announce(saved, bottom ? bottom : own_stack.first, bottom ? size : own_stack.second);
}
#endif

namespace quiltsim {
namespace {

std::mutex kernel_mutex;

}  // namespace

KernelSession::KernelSession(bool has_users_models)
    : only_one_(kernel_mutex),
      previous_(sc_core::sc_curr_simcontext),
      context_(std::make_unique<sc_core::sc_simcontext>()) {
  sc_core::sc_curr_simcontext = context_.get();
  sc_core::sc_report_handler::set_actions(
      sc_core::SC_WARNING, has_users_models ? sc_core::SC_DISPLAY : sc_core::SC_THROW);
}

void KernelSession::pause() const { sc_core::sc_pause(); }

void KernelSession::guard(const std::function<void()>& work) {
  try {
    work();
  } catch (const sc_core::sc_unwind_exception&) {
    throw;
  } catch (const std::exception&) {
    fail(std::current_exception());
    pause();
  }
}

void KernelSession::fail(std::exception_ptr failure) {
  if (!failure_) failure_ = std::move(failure);
}

void KernelSession::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

void KernelSession::run(bool one_moment) const {
  if (!one_moment) sc_core::sc_start();
  while (one_moment && sc_core::sc_pending_activity_at_current_time())
    sc_core::sc_start(sc_core::SC_ZERO_TIME);
#ifdef __SANITIZE_ADDRESS__
  // SystemC does not tell of the change of stack when a coroutine ends.
  void* saved = nullptr;
  __sanitizer_start_switch_fiber(&saved, nullptr, 0);
  __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
#endif
}

KernelSession::~KernelSession() {
  context_.reset();
  sc_core::sc_curr_simcontext = previous_;
#ifdef __SANITIZE_ADDRESS__
  // A coroutine that never returned leaves its frames' guards on memory that will be mapped again.
  for (const auto& [bottom, size] : coroutine_stacks) __asan_unpoison_memory_region(bottom, size);
  coroutine_stacks.clear();
#endif
}

}  // namespace quiltsim
