#include "tools/sweep/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "target/error.h"

namespace quiltsim {
namespace {

void require_success(bool success) {
  require(success, "cannot run a process: {}", std::strerror(errno));
}

/// A file in memory. Unlike a pipe, it never blocks its writer.
class Capture {
 public:
  Capture() : descriptor_(memfd_create("output", MFD_CLOEXEC)) {
    // A child that also opens /dev/stdout then writes both in order.
    require_success(descriptor_ >= 0 && fcntl(descriptor_, F_SETFL, O_APPEND) == 0);
  }
  Capture(const Capture&) = delete;
  ~Capture() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  std::string text() const {
    std::string text(lseek(descriptor_, 0, SEEK_END), '\0');
    require_success(pread(descriptor_, text.data(), text.size(), 0) == std::ssize(text));
    return text;
  }

 private:
  int descriptor_;
};

}  // namespace

Exit run_process(std::vector<std::string> words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  const Capture output, errors;
  const pid_t parent = getpid();
  const pid_t child = fork();
  require_success(child >= 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(output.descriptor(), STDOUT_FILENO);
    dup2(errors.descriptor(), STDERR_FILENO);
    if (getppid() == parent) execvp(pointers[0], pointers.data());
    _exit(kCouldNotStart);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) require_success(errno == EINTR);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output.text(),
          errors.text()};
}

}  // namespace quiltsim
