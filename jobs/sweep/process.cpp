#include "jobs/sweep/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "target/error.h"

namespace quiltsim {
namespace {

void require_success(bool success) {
  require(success, "cannot run a process: {}", std::strerror(errno));
}

/// Returning or unwinding would run the rest of the parent's code a second time.
[[noreturn]] void work_and_exit(const std::function<std::string()>& work) noexcept {
  const std::string text = work();
  _exit(write(STDOUT_FILENO, text.data(), text.size()) == std::ssize(text) ? 0 : 1);
}

}  // namespace

Capture::Capture() : descriptor_(memfd_create("output", MFD_CLOEXEC)) {
  // A child that also opens /dev/stdout then writes both in order.
  require_success(descriptor_ >= 0 && fcntl(descriptor_, F_SETFL, O_APPEND) == 0);
}

Capture::~Capture() { close(descriptor_); }

std::string Capture::text() const {
  std::string text(lseek(descriptor_, 0, SEEK_END), '\0');
  require_success(pread(descriptor_, text.data(), text.size(), 0) == std::ssize(text));
  return text;
}

bool Child::split() {
  const pid_t parent = getpid();
  id_ = fork();
  require_success(id_ >= 0);
  if (id_ > 0) return false;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCouldNotStart);
  dup2(output_.descriptor(), STDOUT_FILENO);
  dup2(errors_.descriptor(), STDERR_FILENO);
  return true;
}

Child::Child(const std::function<std::string()>& work) {
  if (!split()) return;
  // The parent's handlers may count on threads that the copy lacks.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, SIG_DFL) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  work_and_exit(work);
}

Child::Child(std::vector<std::string> words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  if (!split()) return;
  execvp(pointers[0], pointers.data());
  _exit(kCouldNotStart);
}

Child::~Child() {
  if (id_ <= 0) return;
  kill(id_, SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
}

bool Child::has_ended() const {
  siginfo_t change = {};
  require_success(waitid(P_PID, id_, &change, WEXITED | WNOHANG | WNOWAIT) == 0);
  return change.si_pid != 0;
}

Exit Child::wait() {
  int status = 0;
  while (waitpid(id_, &status, 0) < 0) require_success(errno == EINTR);
  id_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output_.text(),
          errors_.text()};
}

std::list<Child>::iterator first_to_end(std::list<Child>& children) {
  // Waiting for any process at all would also see those that are not ours.
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const auto child = std::ranges::find_if(children, &Child::has_ended);
    if (child != children.end()) return child;
  }
}

Exit run_process(std::vector<std::string> words) { return Child(std::move(words)).wait(); }

}  // namespace quiltsim
